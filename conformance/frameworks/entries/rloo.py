from datasets import load_dataset
from trl import ModelConfig, RLOOConfig, RLOOTrainer, ScriptArguments, TrlParser


def sevens(completions, **_):
    return [float(text.count("7")) for text in completions]


script, config, model = TrlParser((ScriptArguments, RLOOConfig, ModelConfig)).parse_args_and_config()
rows = load_dataset(script.dataset_name, split="train")
trainer = RLOOTrainer(model=model.model_name_or_path, args=config, train_dataset=rows, reward_funcs=sevens)
trainer.train(resume_from_checkpoint=config.resume_from_checkpoint)
