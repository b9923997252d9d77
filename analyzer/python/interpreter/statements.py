"""Statements."""

from __future__ import annotations

import ast
from collections.abc import Callable
from typing import TYPE_CHECKING, Any

from analyzer.python.interpreter import calls, exceptions, expressions, loops, operators
from analyzer.python.runtime.containers import Dict, Sequence, to_key
from analyzer.python.runtime.heap import ABSENT
from analyzer.python.runtime.merging import Choice
from analyzer.python.runtime.objects import Thing, Unknown, scalar
from analyzer.python.sources import last_name
from analyzer.python.terms import FALSE, NONE, TRUE, as_setting, constant, either, negation
from analyzer.values import Value

if TYPE_CHECKING:
    from analyzer.python.interpreter.machine import Machine


def execute(m: Machine, body: list[ast.stmt]) -> None:
    for node in body:
        m.node = node
        m.spend()
        if handler := _STATEMENTS.get(type(node)):
            handler(m, node)


def assign(m: Machine, target: ast.expr, thing: Thing) -> None:
    if isinstance(target, ast.Name):
        m.store(m.scope.shared.get(target.id, m.scope.variables), target.id, thing)
    elif isinstance(target, ast.Attribute):
        m.as_object(m.evaluate(target.value)).set_attribute(m, target.attr, thing)
    elif isinstance(target, ast.Subscript):
        m.as_object(m.evaluate(target.value)).set_item(m, m.evaluate(target.slice), thing)
    elif isinstance(target, ast.Tuple | ast.List):
        _unpack(m, target, thing)


def _unpack(m: Machine, target: ast.Tuple | ast.List, thing: Thing) -> None:
    if isinstance(thing, Choice):
        thing.each(m, lambda one: _unpack(m, target, one))
        return
    targets, items = target.elts, m.elements(thing)
    star = next((index for index, one in enumerate(targets) if isinstance(one, ast.Starred)), None)
    if items is not None and (len(items) != len(targets) if star is None else len(items) < len(targets) - 1):
        m.fail("ValueError", "the wrong number of values to unpack")
        items = None
    if items is None:
        m.risks += 1
        is_library = not isinstance(thing, Unknown) or thing.is_library
        reason = next(iter(scalar(thing).needs), "")
        items = [
            Unknown(owner=thing, key=constant(n), is_library=is_library, reason=reason) for n in range(len(targets))
        ]
    elif star is not None:
        end = len(items) - (len(targets) - star - 1)
        items[star:end] = [Sequence(items[star:end])]
    for one, item in zip(targets, items, strict=True):
        assign(m, one.value if isinstance(one, ast.Starred) else one, item)


def _assignment(m: Machine, node: ast.Assign | ast.AnnAssign) -> None:
    targets = node.targets if isinstance(node, ast.Assign) else [node.target]
    if isinstance(node, ast.AnnAssign) and m.scope.is_class and isinstance(node.target, ast.Name):
        m.scope.annotated[node.target.id] = node
    if node.value is None:
        return
    thing = m.evaluate(node.value)
    m.node = node
    if isinstance(targets[0], ast.Name) and m.scope.function is None and isinstance(thing, Value):
        thing = _named_constant(m, thing, targets[0].id, node.value)
    for target in targets:
        assign(m, target, thing)


def _named_constant(m: Machine, value: Value, name: str, node: ast.expr) -> Value:
    """`BATCH_SIZE = 32` in a module or a class is a setting."""
    if value.number is None or value.key or m.loops or not isinstance(node, ast.Constant | ast.BinOp):
        return value
    named = as_setting(value, name)
    return named.but(spans=(m.here,)) if named.key else value


def _augmented(m: Machine, node: ast.AugAssign) -> None:
    target = node.target
    owner = m.as_object(m.evaluate(target.value)) if isinstance(target, ast.Attribute | ast.Subscript) else None
    key = m.evaluate(target.slice) if isinstance(target, ast.Subscript) else NONE
    if owner is None:
        left = m.evaluate(target)
    else:
        left = owner.attribute(m, target.attr) if isinstance(target, ast.Attribute) else owner.item(m, key)
    right = m.evaluate(node.value)
    m.node = node
    result = _in_place(m, node.op, left, right)
    if owner is None:
        assign(m, target, result)
    elif isinstance(target, ast.Attribute):
        owner.set_attribute(m, target.attr, result)
    else:
        owner.set_item(m, key, result)


def _in_place(m: Machine, operator: ast.operator, left: Thing, right: Thing) -> Thing:
    if isinstance(left, Choice):
        return left.each(m, lambda one: _in_place(m, operator, one, right))
    if isinstance(left, Sequence) and left.type_name == "list" and isinstance(operator, ast.Add):
        left.extend(m, m.elements(right))
        return left
    if isinstance(left, Dict) and isinstance(operator, ast.BitOr):
        m.call_method(left, "update", right)
        return left
    result = operators.arithmetic(m, operator, left, right)
    if isinstance(left, Sequence) and left.type_name != "tuple":
        left.replace(m, *(result.content if isinstance(result, Sequence) else ((), True)))
        return left
    return result


def _delete(m: Machine, node: ast.Delete) -> None:
    for target in node.targets:
        if isinstance(target, ast.Name):
            m.store(m.scope.shared.get(target.id, m.scope.variables), target.id, ABSENT)
        elif isinstance(target, ast.Attribute):
            owner = m.evaluate(target.value)
            attributes = getattr(owner, "attributes", owner)
            if isinstance(attributes, Dict):
                attributes.remove(m, target.attr)
        elif isinstance(target, ast.Subscript):
            owner, key = m.evaluate(target.value), m.evaluate(target.slice)
            if isinstance(owner, Sequence) and isinstance(target.slice, ast.Slice):
                owner.set_item(m, key, Sequence())
            elif isinstance(owner, Sequence) or (m.as_dict(owner) and to_key(key) is not ABSENT):
                m.call_method(owner, "pop", key)
            else:
                m.forget([owner])


def _if(m: Machine, node: ast.If) -> None:
    condition = expressions.test(m, node.test)
    m.node = node
    exceptions.note_case(m, node, condition)
    if _only_fails(node.body):
        exceptions.require(m, negation(condition), "ValueError")
    if m.loops and condition.data and _makes_on_first_use(m, node):
        with m.before_the_loops():
            m.execute(node.body)
    else:
        branch(m, condition, lambda: m.execute(node.body), lambda: m.execute(node.orelse))


def _makes_on_first_use(m: Machine, node: ast.If) -> bool:
    """`if self._loader is None: self._loader = ...` in a property, or in another method without arguments."""
    function = m.scope.function
    match node.test:
        case ast.Compare(ast.Attribute(ast.Name("self"), name), [ast.Is()], [ast.Constant(None)]) if function:
            parts = [part for statement in node.body for part in ast.walk(statement)]
            is_set = any(last_name(one) == name and isinstance(getattr(one, "ctx", None), ast.Store) for one in parts)
            leaves = any(isinstance(one, ast.Return | ast.Yield | ast.Break | ast.Continue) for one in parts)
            return is_set and not leaves and len(function.parameters) == 1 and not m.scope.on_yield
    return False


def branch(m: Machine, condition: Value, then: Callable[[], None], otherwise: Callable[[], None]) -> None:
    if not condition.known:
        m.fork(condition, then, otherwise)
        return
    guards = m.guards
    m.guards = (*guards, condition if condition.data else negation(condition))
    try:
        (then if condition.data else otherwise)()
    finally:
        m.guards = guards


def _only_fails(body: list[ast.stmt]) -> bool:
    last = body[-1]
    is_error = isinstance(last, ast.Expr) and isinstance(last.value, ast.Call) and last_name(last.value.func) == "error"
    return isinstance(last, ast.Raise) or (is_error and "parser" in ast.dump(last))


def _match(m: Machine, node: ast.Match) -> None:
    subject = m.evaluate(node.subject)

    def try_case(index: int) -> None:
        if index < len(node.cases):
            case = node.cases[index]
            condition = _matches(m, case.pattern, subject)
            if case.guard and condition.data is not False:
                guard = expressions.test(m, case.guard)
                condition = guard if condition.known else m.unknown()
            branch(m, condition, lambda: m.execute(case.body), lambda: try_case(index + 1))

    try_case(0)


def _matches(m: Machine, pattern: ast.pattern, subject: Thing) -> Value:
    if isinstance(pattern, ast.MatchValue):
        return m.equal(subject, m.evaluate(pattern.value))
    if isinstance(pattern, ast.MatchSingleton):
        return operators.identical(m, subject, constant(pattern.value))
    if isinstance(pattern, ast.MatchOr):
        result = FALSE
        for option in pattern.patterns:
            result = either(result, _matches(m, option, subject))
        return result
    if isinstance(pattern, ast.MatchAs):
        if pattern.name:
            assign(m, ast.Name(pattern.name), subject)
        return _matches(m, pattern.pattern, subject) if pattern.pattern else TRUE
    for part in ast.walk(pattern):
        if name := getattr(part, "name", None) or getattr(part, "rest", None):
            assign(m, ast.Name(name), Unknown())
    return m.unknown()


def _with(m: Machine, node: ast.With | ast.AsyncWith, index: int = 0) -> None:
    if index == len(node.items):
        m.execute(node.body)
        return
    item = node.items[index]
    context = m.as_object(m.evaluate(item.context_expr))

    def body(entered: Thing) -> None:
        if item.optional_vars:
            assign(m, item.optional_vars, entered)
        with m.within(context):
            _with(m, node, index + 1)

    if (
        isinstance(context, Unknown)
        and context.name == "contextlib.suppress()"
        and isinstance(item.context_expr, ast.Call)
    ):
        handler = ast.ExceptHandler(ast.Tuple(item.context_expr.args, ast.Load()), None, [])
        exceptions.execute_try(m, ast.Try(node.body, [ast.copy_location(handler, node)], [], []))
    else:
        context.enter(m, calls.in_this_frame(m, body))


def _share(m: Machine, node: ast.Global | ast.Nonlocal) -> None:
    for name in node.names:
        scope = m.scope.parent if isinstance(node, ast.Nonlocal) else None
        while scope and scope.parent and name not in scope.variables and name not in scope.shared:
            scope = scope.parent
        m.scope.shared[name] = scope.shared.get(name, scope.variables) if scope else m.scope.module.scope.variables


def _return(m: Machine, node: ast.Return) -> None:
    result = m.evaluate(node.value) if node.value else NONE
    m.node = node
    raise m.jump(m.returning, "return", result)


def _break(m: Machine, node: ast.Break) -> None:
    raise m.jump(m.breaking, "break")


def _continue(m: Machine, node: ast.Continue) -> None:
    raise m.jump(m.continuing, "continue")


_STATEMENTS: dict[type, Callable[[Machine, Any], object]] = {
    ast.Expr: lambda m, node: None if isinstance(node.value, ast.Constant) else m.evaluate(node.value),
    ast.AugAssign: _augmented,
    ast.Delete: _delete,
    ast.If: _if,
    ast.Match: _match,
    ast.Return: _return,
    ast.Break: _break,
    ast.Continue: _continue,
    ast.While: lambda m, node: loops.execute_while(m, node),
    ast.Raise: exceptions.execute_raise,
    ast.Try: exceptions.execute_try,
    ast.Assert: lambda m, node: exceptions.execute_assert(m, node, expressions.test(m, node.test)),
    ast.ClassDef: lambda m, node: calls.define_class(m, node),
    **dict.fromkeys((ast.Assign, ast.AnnAssign), _assignment),
    **dict.fromkeys((ast.For, ast.AsyncFor), lambda m, node: loops.execute_for(m, node)),
    **dict.fromkeys((ast.With, ast.AsyncWith), _with),
    **dict.fromkeys((ast.Global, ast.Nonlocal), _share),
    **dict.fromkeys((ast.FunctionDef, ast.AsyncFunctionDef), lambda m, node: calls.define_named(m, node)),
    **dict.fromkeys((ast.Import, ast.ImportFrom), lambda m, node: m.imports.execute(node)),
}
