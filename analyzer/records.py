"""`typing.NamedTuple`, at a tenth of its cost to define.

A run defines about a hundred records. `typing` compiles each one's annotations and constructor, which made that a
fifth of the whole run. Here records of one length share a compiled constructor, and type checkers see the real thing.
"""

from typing import TYPE_CHECKING

__all__ = ["NamedTuple"]

if TYPE_CHECKING:
    from typing import NamedTuple
else:
    from collections import namedtuple
    from functools import cache
    from types import FunctionType

    @cache
    def _template(length):
        return namedtuple("Template", [f"field{index}" for index in range(length)])

    class NamedTuple(tuple):
        def __init_subclass__(cls):
            cls._fields = cls.__match_args__ = fields = tuple(cls.__annotations__)
            defaults = tuple(vars(cls)[name] for name in fields if name in vars(cls))
            template = _template(len(fields))
            code = template.__new__.__code__.replace(co_varnames=("_cls", *fields))
            cls.__new__ = staticmethod(FunctionType(code, template.__new__.__globals__, cls.__name__, defaults))
            for name, placeholder in zip(fields, template._fields, strict=True):
                setattr(cls, name, getattr(template, placeholder))

        def _replace(self, **changes):
            changed = tuple.__new__(type(self), map(changes.pop, self._fields, self))
            if changes:
                raise TypeError(f"{type(self).__name__} has no field {', '.join(changes)}")
            return changed

        def _asdict(self):
            return dict(zip(self._fields, self, strict=True))

        def __repr__(self):
            return f"{type(self).__name__}({', '.join(f'{name}={value!r}' for name, value in self._asdict().items())})"
