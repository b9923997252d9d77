from datasets import load_dataset
from transformers import AutoModelForCausalLM, AutoModelForSequenceClassification, AutoTokenizer
from trl import ModelConfig, RLOOConfig, RLOOTrainer, ScriptArguments, TrlParser

script, config, model = TrlParser((ScriptArguments, RLOOConfig, ModelConfig)).parse_args_and_config()
path = model.model_name_or_path
tokenizer = AutoTokenizer.from_pretrained(path, padding_side="left")
policy = AutoModelForCausalLM.from_pretrained(path)
# A completion that starts with padding is empty, and a batch of those makes the weights NaN.
policy.generation_config.suppress_tokens = [tokenizer.pad_token_id]
rows = load_dataset(script.dataset_name, split="train")
prompts = rows.map(lambda row: {"input_ids": tokenizer(row["prompt"]).input_ids}, remove_columns="prompt")
RLOOTrainer(
    config,
    tokenizer,
    policy,
    AutoModelForCausalLM.from_pretrained(path),
    AutoModelForSequenceClassification.from_pretrained(path, num_labels=1),
    train_dataset=prompts,
    eval_dataset=prompts,
).train()
