"""The keys that several modules need."""

from analyzer.frameworks.verl import PACKAGE as PACKAGE
from analyzer.frameworks.verl import VERL as VERL

ACTOR = "actor_rollout_ref.actor"
MODEL = "actor_rollout_ref.model"
REFERENCE = "actor_rollout_ref.ref"
ROLLOUT = "actor_rollout_ref.rollout"
CRITIC = "critic"

BATCH = "data.train_batch_size"
GENERATED_BATCH = "data.gen_batch_size"
GROUP = f"{ROLLOUT}.n"
# Search-R1 repeats each prompt this often, beside `rollout.n`. PRIME, verl-agent and AgentFly have keys of their own.
AGENTS = f"{ROLLOUT}.n_agent"
EPISODES, TURNS = "env.rollout.n", "env.max_steps"
REPEATS = (AGENTS, "data.n_samples", EPISODES, "agent.num_chains")
# Other forks' keys that seem to do the same.
LIKE_REPEATS = r"[._](?:n|n_samples|group_size|n(?:um)?_(?:chains|rollouts?|generations|trajectories|repeats?))$"
MICRO_BATCH = f"{ACTOR}.ppo_micro_batch_size_per_gpu"
ROLLOUT_PARALLEL = f"{ROLLOUT}.tensor_model_parallel_size"
ESTIMATOR = "algorithm.adv_estimator"
FILTER_GROUPS = "algorithm.filter_groups.enable"
FILTER_PROMPTS = "data.filter_overlong_prompts"
MAX_ROWS = "data.train_max_samples"

NODES = "trainer.nnodes"
GPUS = "trainer.n_gpus_per_node"
EPOCHS = "trainer.total_epochs"
STEPS = "trainer.total_training_steps"
SAVE_INTERVAL = "trainer.save_freq"

# No key of verl's: the sequences of a rank's mini batch, where an error in a log gives that number.
LOGGED_SHARE = "sequences per GPU"
