"""LLaMA-Factory's own settings, together with Trainer's."""

from __future__ import annotations

from functools import cache

from analyzer.files import Workspace
from analyzer.frameworks.trainer.flag_table import trainer_schema, with_negations
from analyzer.python.own_copy import declared_fields
from analyzer.settings.schema import Schema, Setting
from analyzer.settings.tables import load_table

PACKAGE = "llamafactory"
TABLE = "frameworks/llama_factory/schema.json"


@cache
def stock_schema() -> Schema:
    own = with_negations(load_table(TABLE).declarations("train"))
    return trainer_schema("Seq2SeqTrainingArguments").extended(own).but(title="LLaMA-Factory")


def project_schema(workspace: Workspace) -> Schema:
    """A copy in the project says for itself which settings it has, whatever its version number."""
    stock, declared = stock_schema(), declared_fields(workspace, "src/llamafactory/hparams")
    if not declared:
        return stock
    newest = (stock.settings.get(name, [Setting(name, nargs="*")])[-1] for name in sorted(declared))
    return stock.overridden(with_negations(one._replace(added="", removed="", choices=()) for one in newest))
