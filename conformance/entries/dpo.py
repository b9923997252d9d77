from datasets import load_dataset
from transformers import AutoModelForCausalLM, AutoTokenizer
from trl import DPOConfig, DPOTrainer, ModelConfig, ScriptArguments, TrlParser

script, config, model = TrlParser((ScriptArguments, DPOConfig, ModelConfig)).parse_args_and_config()
pairs = load_dataset(script.dataset_name)
DPOTrainer(
    AutoModelForCausalLM.from_pretrained(model.model_name_or_path),
    AutoModelForCausalLM.from_pretrained(model.model_name_or_path),
    args=config,
    train_dataset=pairs["train"],
    eval_dataset=pairs["test"],
    processing_class=AutoTokenizer.from_pretrained(model.model_name_or_path),
).train()
