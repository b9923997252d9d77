"""LLaMA-Factory's own settings, together with Trainer's."""

from __future__ import annotations

from functools import cache

from analyzer.frameworks.trainer.flag_table import trainer_schema, with_negations
from analyzer.settings.schema import Schema
from analyzer.settings.tables import load_table

PACKAGE = "llamafactory"
TABLE = "frameworks/llama_factory/schema.json"


@cache
def stock_schema() -> Schema:
    own = with_negations(load_table(TABLE).declarations("train"))
    return trainer_schema("Seq2SeqTrainingArguments").extended(own).but(title="LLaMA-Factory")
