"""The plain data in a pickle, read from its opcodes. Nothing is imported, called or constructed."""

from __future__ import annotations

import pickletools
from typing import Any

_MAX_OPCODES = 200_000
_CONSTANTS = {"NONE": None, "NEWTRUE": True, "NEWFALSE": False}
_TUPLE_SIZES = {"EMPTY_TUPLE": 0, "TUPLE1": 1, "TUPLE2": 2, "TUPLE3": 3}
_STORES = ("PUT", "BINPUT", "LONG_BINPUT")
_LOADS = ("GET", "BINGET", "LONG_BINGET")


class _Opaque:
    """Stands for a class, a function, or anything else that is no plain data."""

    def __init__(self, name: str = "") -> None:
        self.name = name


def plain_data(pickled: bytes) -> object:
    """An object gives the dict of its attributes, and an enum's member its value. Raises ValueError if damaged."""
    machine = _Machine()
    try:
        for (opcode, argument, _), _ in zip(pickletools.genops(pickled), range(_MAX_OPCODES), strict=False):
            if opcode.name == "STOP":
                return machine.stack.pop()
            machine.step(opcode, argument)
    except (IndexError, KeyError, TypeError, AttributeError) as error:
        raise ValueError("the opcodes do not fit together") from error
    raise ValueError("too many opcodes")


class _Machine:
    def __init__(self) -> None:
        self.stack: list[Any] = []
        self._marks: list[int] = []
        self._memo: dict[object, Any] = {}

    def step(self, opcode: pickletools.OpcodeInfo, argument: Any) -> None:
        name = opcode.name
        if name == "MARK":
            self._marks.append(len(self.stack))
        elif name in _STORES or name == "MEMOIZE":
            self._memo[len(self._memo) if argument is None else argument] = self.stack[-1]
        elif name in _LOADS:
            self.stack.append(self._memo[argument])
        else:
            operands = self._operands(opcode)
            if opcode.stack_after:
                self.stack.append(_result(name, argument, operands))

    def _operands(self, opcode: pickletools.OpcodeInfo) -> list[Any]:
        """Takes off the stack what pickletools' own table says that the opcode takes."""
        before = opcode.stack_before
        if pickletools.markobject in before:
            start = self._marks.pop() - before.index(pickletools.markobject)
        else:
            start = len(self.stack) - len(before)
        if start < 0:
            raise IndexError(start)
        operands = self.stack[start:]
        del self.stack[start:]
        return operands


def _result(name: str, argument: Any, operands: list[Any]) -> object:
    if name in _CONSTANTS:
        return _CONSTANTS[name]
    if name in _TUPLE_SIZES or name in ("TUPLE", "LIST", "EMPTY_LIST"):
        return operands
    if name in ("EMPTY_DICT", "NEWOBJ", "NEWOBJ_EX"):
        return {}
    if name in ("SETITEM", "SETITEMS", "APPEND", "APPENDS", "BUILD"):
        return _filled(name, operands[0], operands[1:])
    if name in ("GLOBAL", "STACK_GLOBAL"):
        return _Opaque(argument or " ".join(map(str, operands)))
    if name == "REDUCE":
        return _called(*operands)
    return argument if isinstance(argument, str | int | float) and not operands else _Opaque()


def _filled(name: str, target: Any, items: list[Any]) -> object:
    if isinstance(target, list) and name.startswith("APPEND"):
        target += items
    elif isinstance(target, dict) and name.startswith("SETITEM"):
        target.update((key, item) for key, item in zip(items[::2], items[1::2], strict=False) if isinstance(key, str))
    elif isinstance(target, dict) and name == "BUILD" and isinstance(items[0], dict):
        target.update(items[0])
    return target


def _called(function: object, arguments: object) -> object:
    """An enum's member is saved as `Enum(value)` or, by some versions of Python, as `getattr(Enum, "NAME")`."""
    if not isinstance(function, _Opaque) or not isinstance(arguments, list):
        return _Opaque()
    if function.name.endswith(" getattr") and len(arguments) == 2 and isinstance(arguments[1], str):
        # transformers names each member after its value.
        return arguments[1].lower()
    return arguments[0] if len(arguments) == 1 and isinstance(arguments[0], str) else _Opaque()
