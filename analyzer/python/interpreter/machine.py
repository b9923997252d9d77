"""One evaluation of a program. Objects and the models of libraries get it as `m`, and do everything through it."""

from __future__ import annotations

import ast
from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any, NamedTuple, TypeVar

from analyzer.files import Workspace
from analyzer.launch.model import Layout
from analyzer.python.interpreter import calls, exceptions, expressions, loops, operators, statements
from analyzer.python.interpreter.imports import Imports
from analyzer.python.interpreter.modules import Lazy
from analyzer.python.interpreter.paths import Paths, Target
from analyzer.python.interpreter.scalars import Scalar
from analyzer.python.libraries import Libraries
from analyzer.python.runtime.classes import Instance
from analyzer.python.runtime.containers import Dict
from analyzer.python.runtime.events import Called, Loop, Requirement, Stop
from analyzer.python.runtime.functions import Function, Scope
from analyzer.python.runtime.objects import Call, Object, Thing, Unknown, Visit, scalar
from analyzer.python.sources import Code
from analyzer.python.terms import not_followed
from analyzer.shell.model import Word
from analyzer.source import Span
from analyzer.values import Value

State = TypeVar("State")


class Invocation(NamedTuple):
    """What a program is started with."""

    program: Word
    arguments: tuple[Word, ...]
    environment: Mapping[str, Word]
    layout: Layout
    workspace: Workspace
    # Under `python -m`: the module's dotted name.
    module: str = ""
    # What the launcher puts before the arguments, such as `--local-rank=0`.
    injected: tuple[Word, ...] = ()
    # The launcher's own settings, such as accelerate's `deepspeed_config.*`.
    options: Mapping[str, Value] = MappingProxyType({})
    is_survey: bool = False
    # `srun` or `mpirun`, where it starts copies of the program that no launcher joins, and those copies.
    starter: str = ""
    tasks: Layout | None = None
    # Whether the launch is part of a Slurm job, or another command stands before its launcher.
    is_wrapped: bool = False
    # Whether a package is this release or a later one, by the project's pins. None if they do not say.
    has_release: Callable[[str, str], bool | None] = lambda package, version: None


class Machine(Paths):
    """It follows the process of rank 0."""

    def __init__(self, invocation: Invocation, code: Code) -> None:
        super().__init__()
        self.invocation = invocation
        # A model that starts processes, as that of `mp.spawn` does, replaces it.
        self.layout: Layout = invocation.layout
        self.libraries = Libraries()
        self.imports: Imports = Imports(self, code)
        self.scope: Scope = self.imports.main.scope
        self.node: ast.AST = code.tree
        self.end: Target = self.target()
        self.returning: Target = self.end
        self.breaking: Target = self.end
        self.continuing: Target = self.end
        self.active: list[Function] = []
        self.too_long: set[Function] = set()
        # The instances of the project's classes for which a library's constructor is running, innermost last.
        self.subclass_instances: list[Instance] = []
        # The known conditions of the enclosing `if`s, each true.
        self.guards: tuple[Value, ...] = ()
        # The exceptions that the enclosing `try`s catch, and the one that is being handled.
        self.handlers: tuple[frozenset[str], ...] = ()
        self.handling: exceptions.Raised | None = None
        self.missed_case: exceptions.MissedCase | None = None
        self.stops: list[Stop] = []
        self.requirements: list[Requirement] = []
        self.settings: dict[str, Value] = {}
        # What was not followed, and why.
        self.gaps: dict[str, Span] = {}
        self.is_cut_short = False
        self.has_started_trainer = False
        self.loop_variables: dict[ast.AST, list[loops.Slot]] = {}
        self._states: dict[object, Any] = {}

    @property
    def here(self) -> Span:
        return self.scope.code.span(self.node)

    @property
    def has_known_loop(self) -> bool:
        """Whether it is a program of a framework whose training loop is known without evaluating it."""
        return not self.imports.main.scope.code.imported.isdisjoint(("megatron", "verl", "openrlhf"))

    def want_only(self, steps: int) -> None:
        """Ends the evaluation after so many more steps."""
        self.last_wanted_step = self.steps + steps

    def state(self, make: Callable[[Machine], State]) -> State:
        """A model's own state for this evaluation, made on first use."""
        if make not in self._states:
            self._states[make] = make(self)
        state: State = self._states[make]
        return state

    def note_gap(self, reason: str) -> None:
        self.gaps.setdefault(reason, self.here)

    def note_setting(self, value: Value) -> Value:
        if value.key:
            self.settings[value.key] = value
        return value

    def evaluate(self, node: ast.expr) -> Thing:
        return expressions.evaluate(self, node)

    def execute(self, body: list[ast.stmt]) -> None:
        statements.execute(self, body)

    def assign(self, target: ast.expr, thing: Thing) -> None:
        statements.assign(self, target, thing)

    def inside(self, scope: Scope, action: Callable[[], State]) -> State:
        outer, node = self.scope, self.node
        self.scope = scope
        try:
            return action()
        finally:
            self.scope, self.node = outer, node

    def resolved(self, thing: Thing) -> Thing:
        return thing.resolve(self) if isinstance(thing, Lazy) else thing

    def or_unknown(self, thing: Thing | None) -> Thing:
        return Unknown(reason=self.unknown().needs[0]) if thing is None else thing

    def needs_of(self, thing: Thing) -> tuple[str, ...]:
        return scalar(thing).needs

    def as_object(self, thing: Thing) -> Object:
        return Scalar(thing) if isinstance(thing, Value) else self.resolved(thing)  # type: ignore[return-value]

    def as_dict(self, thing: Thing | None) -> Dict | None:
        """A dict, also where it is the base of an instance."""
        base = thing.base(self) if isinstance(thing, Instance) else thing
        return base if isinstance(base, Dict) else None

    def attribute(self, thing: Thing, name: str) -> Thing:
        return self.as_object(thing).attribute(self, name)

    def has_attribute(self, thing: Thing, name: str) -> Value:
        return self.as_object(thing).has_attribute(self, name)

    def elements(self, thing: Thing) -> list[Thing] | None:
        return self.as_object(thing).elements(self)

    def length(self, thing: Thing) -> Value:
        return self.as_object(thing).length(self)

    def truth(self, thing: Thing) -> Value:
        """A Value that is true or false where the thing is."""
        return thing if isinstance(thing, Value) else thing.truth(self)

    def equal(self, left: Thing, right: Thing) -> Value:
        return operators.equal(self, left, right)

    def compute(self, operation: str, *operands: Thing) -> Value:
        """An operation of `terms.OPERATIONS`, or `//`. What would raise an exception in Python does so here."""
        return operators.compute(self, operation, *map(scalar, operands))

    def call(self, callee: Thing, call: Call = Call()) -> Thing:  # noqa: B008
        self.spend()
        return self.as_object(callee).call(self, call)

    def call_method(self, receiver: Thing, name: str, *args: Thing) -> Thing:
        return self.call(self.attribute(receiver, name), Call(args))

    def call_function(self, function: Function, call: Call) -> Thing:
        return calls.call_function(self, function, call)

    def call_unknown(self, callee: Unknown, call: Call) -> Unknown:
        """Records the call. Unless it goes to a well-known library, what it is given may have changed."""
        self.risks += 1
        here = self.here
        reason = callee.reason or f"the value that {here.path}:{here.line} works out"
        result = Unknown(
            f"{callee.name}()", owner=callee, made_with=call, span=here, is_library=callee.is_library, reason=reason
        )
        self.record(Called(callee, call, result))
        for thing in call.things:
            if isinstance(thing, Object):
                thing.escape(self, callee)
        may_change = not calls.note_process_group(self, callee, call) and calls.may_change_arguments(callee, here)
        changed = list(call.things) if may_change else []
        if receiver := calls.changed_receiver(callee):
            changed.append(receiver)
        if changed:
            name = callee.name if callee.is_imported else "the call"
            self.forget(changed, not_followed(f"what {name} does at {here.path}:{here.line}"))
        return result

    def forget(self, things: list[Thing], reason: Value | None = None) -> Value:
        """Makes unknown all that these things hold. Returns the unknown value that says why."""
        reason = self.unknown() if reason is None else reason
        seen: set[int] = set()
        while things:
            thing = things.pop()
            if isinstance(thing, Object) and id(thing) not in seen:
                seen.add(id(thing))
                things += thing.forget(self, reason)
        return reason

    def repeat(self, iterable: Thing | None, trips: Value, body: Callable[[Value], None]) -> Loop:
        """Evaluates a loop's body once, for any pass. `body` gets the index of the pass."""
        return loops.repeat(self, iterable, trips, body)

    def unroll(self, elements: list[Thing], visit: Visit) -> None:
        loops.unroll(self, elements, visit)

    def fail(self, exception: str, message: str, *blamed: Value) -> Thing:
        """An exception that Python or a library raises by itself, such as a KeyError.

        Unless it is caught, evaluation goes on with an unknown result. It is a stop if it is sure and `blamed`.
        """
        return exceptions.fail(self, exception, message, blamed)

    def exit(self, status: Thing) -> None:
        exceptions.leave(self, status)

    def succeeds(self, exception: str, action: Callable[[], object]) -> Value:
        return exceptions.succeeds(self, exception, action)
