"""Definitions of functions and classes, and calls of the project's own functions."""

from __future__ import annotations

import ast
import re
from collections.abc import Callable
from typing import TYPE_CHECKING

from analyzer.python.interpreter import expressions
from analyzer.python.interpreter.paths import OutOfSteps, PathEnded
from analyzer.python.libraries import COPIED_CLASSES
from analyzer.python.limits import MAX_ASIDE_STEPS, MAX_CALL_DEPTH, MAX_STEPS
from analyzer.python.runtime.classes import Class, Instance, Super
from analyzer.python.runtime.containers import Dict, Sequence
from analyzer.python.runtime.events import GivenUp, Requested
from analyzer.python.runtime.functions import Descriptor, Function, FunctionNode, Scope
from analyzer.python.runtime.heap import ABSENT, Snapshot, Variables
from analyzer.python.runtime.iterators import Drawable, Range
from analyzer.python.runtime.merging import merge
from analyzer.python.runtime.objects import Call, Object, Thing, Unknown, Visit, name_of
from analyzer.python.sources import last_name
from analyzer.python.terms import NONE, not_followed
from analyzer.source import Span
from analyzer.values import Value

if TYPE_CHECKING:
    from analyzer.python.interpreter.machine import Machine

# How often a function may be among its own callers.
_MOST_RECURSION = 8
_CHANGING_NAME = re.compile(r"update|merge|set|init|modify|override|adjust|load|parse|process|config|fill|apply|add")
_COMPONENT = re.compile(
    r"(?i)model|net(?:work)?\b|backbone|coder\b|data_?set|data_?loader|loss|criterion|transform|logger|tokenizer"
    r"|evaluator|visuali[sz]er|writer|metric|optimi[sz]er|scheduler|learning_rate|save"
)
GIVES_BATCH = re.compile(r"_?(?:get|next|sample|random|fetch|load)_?(?:next_|train_|random_)?(?:mini_?)?[bB]atch")
_SETTINGS = re.compile(r"(?i)arg|conf|cfg|opt|param")
_SETTER = re.compile(r"_?(?:update|merge|override|set_?(?:value|attr|arg|conf|param|default))")


def _callee(m: Machine, node: ast.expr) -> Thing:
    if not isinstance(node, ast.Attribute):
        return m.evaluate(node)
    owner = m.evaluate(node.value)
    m.node = node
    return m.as_object(owner).callee(m, node.attr)


def evaluate_call(m: Machine, node: ast.Call) -> Thing:
    callee = _callee(m, node.func)
    args, is_open = expressions.spread(m, node.args)
    keywords: dict[str, Thing] = {}
    for keyword in node.keywords:
        thing = m.evaluate(keyword.value)
        if keyword.arg:
            keywords[keyword.arg] = thing
        elif mapping := m.as_dict(thing):
            exact = mapping.is_exact
            is_open = is_open or mapping.opened_by is not None
            for key, content in mapping.pairs(m).items():
                is_doubtful = not exact and mapping.has(m, key) is None
                keywords[str(key)] = merge(m.unknown(), content, m.unknown()) if is_doubtful else content
        else:
            is_open = True
    m.node = node
    if name_of(callee) == "super":
        return _super(m, args)
    return m.call(callee, Call(tuple(args), keywords, is_open))


def _super(m: Machine, args: list[Thing]) -> Thing:
    if len(args) == 2 and isinstance(args[0], Class):
        return Super(args[0], args[1])
    function = m.scope.function
    if function and function.owner and function.parameters:
        return Super(function.owner, expressions.look_up(m, m.scope, function.parameters[0].arg))
    return Unknown()


def define(m: Machine, node: FunctionNode) -> Function:
    arguments = node.args
    positional = [*arguments.posonlyargs, *arguments.args]
    written = [
        *zip(positional[len(positional) - len(arguments.defaults) :], arguments.defaults, strict=True),
        *zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True),
    ]
    return Function(node, m.scope, {name.arg: m.evaluate(default) for name, default in written if default})


def define_named(m: Machine, node: ast.FunctionDef | ast.AsyncFunctionDef) -> None:
    function = define(m, node)
    function.owner = m.scope.defines
    m.assign(ast.Name(node.name), _decorated(m, function, node.decorator_list))


def define_class(m: Machine, node: ast.ClassDef) -> None:
    bases, is_open = expressions.spread(m, node.bases)
    bases += [Unknown()] if is_open else []
    m.spend(sum(len(base.lineage) for base in bases if isinstance(base, Class)) // 10)
    m.node = node
    cls = Class(node.name, bases, m.here)
    cls.body = Scope(m.scope.module, m.scope.code, cls.attributes.entries, _enclosing(m.scope), defines=cls)
    m.inside(cls.body, lambda: m.execute(node.body))
    _tell_bases(m, cls, node)
    for base in cls.foreign_bases:
        if finish := m.libraries.function(f"{name_of(base)}.__init_subclass__"):
            finish(m, Call((cls,)))
    copied = next((name for method, name in COPIED_CLASSES.items() if method in cls.attributes.entries), None)
    m.assign(ast.Name(node.name), m.imports.external(copied) if copied else _decorated(m, cls, node.decorator_list))


def _tell_bases(m: Machine, cls: Class, node: ast.ClassDef) -> None:
    for base in cls.bases:
        if isinstance(base, Class):
            base.subclasses.append(cls)
    given = {one.arg: one.value for one in node.keywords if one.arg}
    cls.is_singleton |= "singleton" in last_name(given.pop("metaclass", None)).lower()
    hook = cls.find(m, "__init_subclass__", after=cls)
    if hook is not None:
        keywords = {name: m.evaluate(value) for name, value in given.items()}
        m.call(hook.function if isinstance(hook, Descriptor) else hook, Call((cls,), keywords))


def _enclosing(scope: Scope) -> Scope | None:
    """The scope whose variables a function that is defined in `scope` sees. A class's are not among them."""
    return scope.parent if scope.is_class else None if scope is scope.module.scope else scope


def _decorated(m: Machine, thing: Thing, decorators: list[ast.expr]) -> Thing:
    for node in reversed(decorators):
        decorator = m.evaluate(node)
        m.node = node
        if isinstance(decorator, Unknown) and not m.libraries.function(decorator.name):
            # Most leave what they decorate as it is. One from a library that is not known may supply arguments.
            function = thing.function if isinstance(thing, Descriptor) else thing
            if not decorator.is_library:
                for one in [function] if not isinstance(function, Class) else function.attributes.entries.values():
                    if isinstance(one, Function):
                        one.is_wrapped = True
        else:
            thing = m.call(decorator, Call((thing,)))
    return thing


def call_function(m: Machine, function: Function, call: Call) -> Thing:
    if function.scope.code.is_generator(function.node):
        return Generator(function, call)
    # A lone loop over a range may repeat the whole run, setting up included.
    is_inner = len(m.loops) > 1 or any(not isinstance(loop.iterable, Range) for loop in m.loops)
    if function.scope.code.may_train(function.node):
        return run(m, function, call)
    if is_inner:
        with m.aside(MAX_ASIDE_STEPS):
            return run(m, function, call)
    # Steps that it has used up once are better spent on the rest of the program.
    return _give_up(m, function, call, None) if function in m.too_long else run(m, function, call)


def run(m: Machine, function: Function, call: Call, on_yield: Visit | None = None) -> Thing:
    # A function that walks a nested structure learns nothing from calling itself on a part that is not known.
    is_blind = bool(call.args) and all(isinstance(one, Unknown) for one in call.args)
    most_recursion = 1 if is_blind else 2 if m.conditions else _MOST_RECURSION
    if len(m.active) >= MAX_CALL_DEPTH or m.active.count(function) >= most_recursion:
        return _give_up(m, function, call, None)
    variables = _bind(m, function, call)
    if variables is None:
        m.fail("TypeError", f"{function.name}() does not take these arguments")
        return _give_up(m, function, call, None)
    if m.loops and GIVES_BATCH.fullmatch(function.name):
        m.record(Requested(function, dict(variables)))
    home = function.scope
    scope = Scope(home.module, home.code, variables, _enclosing(home), function, on_yield=on_yield)
    outer = (m.scope, m.node, m.returning, m.callers, m.step_limit)
    conditions, jumps, start = m.conditions, len(m.jumps), m.heap.snapshot()
    m.callers = (*m.callers, m.here)
    m.scope, m.returning = scope, m.target()
    m.step_limit -= max(m.step_limit - m.work, 0) // (10 if m.active else 50)
    first_step = m.steps
    m.active.append(function)
    body = function.node.body
    try:
        return m.reach(m.returning, lambda: m.execute(body) if isinstance(body, list) else m.evaluate(body))
    except (OutOfSteps, RecursionError):
        m.conditions = conditions
        del m.jumps[jumps:]
    finally:
        m.active.pop()
        m.scope, m.node, m.returning, m.callers, m.step_limit = outer
    if m.steps - first_step > MAX_STEPS // 20:
        m.too_long.add(function)
    if not m.is_aside:
        m.note_gap(f"{function.name}() was followed only in part: the limit is {MAX_STEPS:,} steps")
    return _give_up(m, function, call, start)


def _give_up(m: Machine, function: Function, call: Call, start: Snapshot | None) -> Thing:
    """What the function has changed so far, and the attributes that its module assigns anywhere, become unknown."""
    reason = not_followed(f"what {function.name}() does, which is past the limit on steps or depth")
    m.risks += 1
    if start:
        m.heap.join(m.heap.changes(start), lambda before, now: _blurred(reason, before, now))
    is_method = function.owner is not None and bool(call.args)
    assigned = function.scope.code.assigned_names
    for index, thing in enumerate(call.things):
        holder = thing.attributes if isinstance(thing, Instance) else thing
        if isinstance(holder, Dict):
            for name in [name for name, one in holder.entries.items() if name in assigned and isinstance(one, Value)]:
                m.store(holder.entries, name, reason)
            if not (is_method and index and function.name == "__init__"):
                m.store(holder.state, "open", reason)
        elif isinstance(thing, Sequence):
            m.forget([thing], reason)
    for name in function.scope.code.global_names:
        m.store(function.scope.module.scope.variables, name, reason)
    if not m.is_aside:
        m.record(GivenUp(function.name))
    return Unknown(reason=reason.needs[0])


def _blurred(reason: Value, before: object, now: object) -> object:
    return reason if isinstance(now, Value) and before is not ABSENT else merge(reason, before, now)


def may_change_arguments(callee: Unknown, place: Span) -> bool:
    """Whether a call that is not followed may change the settings that it is given.

    Well-known libraries do not, nor does what builds a network, a dataset or the like. A method of an object that was
    lost track of is most often a model's or a logger's, unless its name says otherwise.
    """
    if callee.is_library:
        return False
    # The line up to the arguments: what is called, and what its result is assigned to.
    head = place.text[: place.column - 1] + place.text[place.column - 1 :].partition("(")[0]
    if _COMPONENT.search(head) and not _SETTINGS.search(callee.last_name):
        return False
    return callee.is_imported or "." not in callee.name or bool(_CHANGING_NAME.search(callee.last_name))


def note_process_group(m: Machine, callee: Unknown, call: Call) -> bool:
    """`init_distributed_mode(args)` and its kin set the ranks on their argument, and nothing else."""
    settings = call.get(0)
    if not callee.last_name.startswith("init_distributed") or not isinstance(settings, Instance):
        return False
    for name in ("rank", "local_rank", "gpu", "device", "world_size", "distributed"):
        settings.attributes.put(m, name, m.layout.world_size if name == "world_size" else m.unknown())
    return True


def changed_receiver(callee: Unknown) -> Instance | None:
    """The instance whose method it is, where that comes from a base that was not followed and may set attributes."""
    base = callee.owner
    instance = base.owner if isinstance(base, Unknown) and base.made_with is None else None
    is_setter = not callee.is_library and _SETTER.match(callee.last_name)
    return instance if is_setter and isinstance(instance, Instance) and instance.state.get("base") is base else None


def _bind(m: Machine, function: Function, call: Call) -> Variables | None:
    """None where Python would raise a TypeError."""
    arguments = function.node.args
    positional = [one.arg for one in (*arguments.posonlyargs, *arguments.args)]
    variables = Variables(zip(positional, call.args, strict=False))
    names = [one.arg for one in function.parameters]
    extra = Dict(opened_by=m.unknown() if call.is_open else None)
    for name, thing in call.keywords.items():
        if name in variables:
            return None
        (variables if name in names else extra.entries)[name] = thing
    if (extra.entries and not arguments.kwarg) or (len(call.args) > len(positional) and not arguments.vararg):
        return None
    for name in names:
        if name not in variables:
            if call.is_open or function.is_wrapped:
                variables[name] = Unknown(reason=f"the argument {name} of {function.name}()")
            elif name in function.defaults:
                variables[name] = function.defaults[name]
            else:
                return None
    if arguments.vararg:
        variables[arguments.vararg.arg] = Sequence(call.args[len(positional) :], "tuple", call.is_open)
    if arguments.kwarg:
        variables[arguments.kwarg.arg] = extra
    return variables


def in_this_frame(m: Machine, visit: Visit) -> Visit:
    """Makes a loop's body callable from inside the generator that feeds it."""
    frame = (m.scope, m.returning, m.breaking, m.continuing, m.callers, m.handlers)

    def resumed(thing: Thing) -> None:
        other = (m.scope, m.returning, m.breaking, m.continuing, m.callers, m.handlers)
        node = m.node
        m.scope, m.returning, m.breaking, m.continuing, m.callers, m.handlers = frame
        try:
            visit(thing)
        finally:
            m.scope, m.returning, m.breaking, m.continuing, m.callers, m.handlers = other
            m.node = node

    return resumed


class Generator(Drawable):
    """Its body is evaluated when something iterates over it, with the consumer's body at each `yield`."""

    type_name = "generator"

    def __init__(self, function: Function, call: Call) -> None:
        self.function = function
        self.arguments = call
        self.state = Variables()

    def iterate(self, m: Machine, visit: Visit) -> None:
        if "started" in self.state:
            super().iterate(m, visit)
        else:
            m.store(self.state, "started", NONE)
            run(m, self.function, self.arguments, visit)

    def elements(self, m: Machine) -> list[Thing] | None:
        return collect(m, self).elements(m)

    def enter(self, m: Machine, body: Visit) -> None:
        """As a `contextmanager`."""
        entered: list[Thing] = []

        def enter_once(thing: Thing) -> None:
            entered.append(thing)
            body(thing)

        if _yields_once(self.function):
            run(m, self.function, self.arguments, enter_once)
        if not entered:
            body(Unknown())


def _yields_once(function: Function) -> bool:
    return sum(isinstance(node, ast.Yield) for node in ast.walk(function.node)) == 1


def collect(m: Machine, iterable: Object, change: Callable[[Thing], Thing] = lambda thing: thing) -> Sequence:
    """The list of what iterating gives."""
    found = Sequence()
    try:
        iterable.iterate(m, in_this_frame(m, lambda thing: found.extend(m, [change(thing)])))
    except PathEnded:
        if m.handlers:
            raise
        found.extend(m, None)
    return found
