from datasets import load_dataset
from transformers import AutoModelForCausalLM, AutoTokenizer
from trl import ModelConfig, ScriptArguments, TrlParser
from trl.experimental.orpo import ORPOConfig, ORPOTrainer

script, config, model = TrlParser((ScriptArguments, ORPOConfig, ModelConfig)).parse_args_and_config()
ORPOTrainer(
    AutoModelForCausalLM.from_pretrained(model.model_name_or_path),
    args=config,
    train_dataset=load_dataset(script.dataset_name, split="train"),
    processing_class=AutoTokenizer.from_pretrained(model.model_name_or_path),
).train(resume_from_checkpoint=config.resume_from_checkpoint)
