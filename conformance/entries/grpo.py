from datasets import load_dataset
from trl import GRPOConfig, GRPOTrainer, ModelConfig, ScriptArguments, TrlParser


def sevens(completions, **_):
    return [float(text.count("7")) for text in completions]


script, config, model = TrlParser((ScriptArguments, GRPOConfig, ModelConfig)).parse_args_and_config()
prompts = load_dataset(script.dataset_name)
GRPOTrainer(
    model=model.model_name_or_path,
    reward_funcs=sevens,
    args=config,
    train_dataset=prompts["train"],
    eval_dataset=prompts["test"],
).train()
