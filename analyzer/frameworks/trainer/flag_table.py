"""The settings of Trainer's and TRL's config classes in each release."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from functools import cache

from analyzer.settings.schema import Kind, Schema, Separator, Setting
from analyzer.settings.tables import load_table

TRAINING_ARGUMENTS = "TrainingArguments"
_TRANSFORMERS_TABLE, _TRL_TABLE = "frameworks/trainer/schema.json", "frameworks/trl/schema.json"


def tabled_classes() -> list[str]:
    return [*load_table(_TRANSFORMERS_TABLE).groups, *load_table(_TRL_TABLE).groups]


@cache
def trainer_schema(*class_names: str) -> Schema:
    """What HfArgumentParser takes for TrainingArguments and these classes."""
    declarations: list[Setting] = []
    for name in dict.fromkeys((TRAINING_ARGUMENTS, *class_names)):
        table = load_table(_TRANSFORMERS_TABLE if name.endswith(TRAINING_ARGUMENTS) else _TRL_TABLE)
        declarations += table.declarations(name)
    return Schema("the trainer", with_negations(declarations), separator=Separator.EITHER)


def with_negations(fields: Iterable[Setting]) -> tuple[Setting, ...]:
    """HfArgumentParser adds a `--no_x` for each field that is true by default."""
    declarations = tuple(fields)
    return (*_negations(declarations), *declarations)


def _negations(fields: Iterable[Setting]) -> Iterator[Setting]:
    for field in fields:
        if field.default is not None and field.default.data is True:
            spellings = (f"--no_{field.name}", f"--no-{field.name.replace('_', '-')}")
            yield field._replace(kind=Kind.ANY, nargs=0, const=False, spellings=spellings)


@cache
def for_recipes(schema: Schema) -> Schema:
    """A dataclass stores a recipe's values as they come. Only TrainingArguments then turns some into enums."""
    enums = ("_strategy", "lr_scheduler_type", "optim")
    return schema.but(
        declarations=tuple(
            one._replace(
                kind=Kind.ANY, choices=one.choices if one.package == "transformers" and one.name.endswith(enums) else ()
            )
            for one in schema.declarations
            if one.nargs != 0
        )
    )
