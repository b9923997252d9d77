from dataclasses import dataclass

from datasets import load_dataset
from transformers import (
    AutoModelForCausalLM,
    AutoTokenizer,
    DataCollatorForLanguageModeling,
    HfArgumentParser,
    Trainer,
    TrainingArguments,
)


@dataclass
class RunArguments:
    model_name_or_path: str
    dataset_name: str


run, config = HfArgumentParser((RunArguments, TrainingArguments)).parse_args_into_dataclasses()
tokenizer = AutoTokenizer.from_pretrained(run.model_name_or_path)
rows = load_dataset(run.dataset_name).map(lambda batch: tokenizer(batch["text"]), batched=True)
Trainer(
    model=AutoModelForCausalLM.from_pretrained(run.model_name_or_path),
    args=config,
    train_dataset=rows["train"],
    eval_dataset=rows["test"],
    data_collator=DataCollatorForLanguageModeling(tokenizer, mlm=False),
).train()
