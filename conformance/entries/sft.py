from datasets import load_dataset
from trl import ModelConfig, ScriptArguments, SFTConfig, SFTTrainer, TrlParser

script, config, model = TrlParser((ScriptArguments, SFTConfig, ModelConfig)).parse_args_and_config()
rows = load_dataset(script.dataset_name)
SFTTrainer(model.model_name_or_path, args=config, train_dataset=rows["train"], eval_dataset=rows["test"]).train()
