from datasets import load_dataset
from trl import ModelConfig, RewardConfig, RewardTrainer, ScriptArguments, TrlParser

script, config, model = TrlParser((ScriptArguments, RewardConfig, ModelConfig)).parse_args_and_config()
rows = load_dataset(script.dataset_name, split="train")
trainer = RewardTrainer(model=model.model_name_or_path, args=config, train_dataset=rows)
trainer.train(resume_from_checkpoint=config.resume_from_checkpoint)
