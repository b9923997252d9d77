"""Projects that hold verl's code, a changed copy of it, or a program of their own."""

import pytest
import yaml

from analyzer.values import plain
from tests.frameworks.verl.tables import ppo_defaults

OWN = "import hydra\n@hydra.main(config_path='config', config_name='mixed')\ndef main(config): ...\nmain()\n"


def config(version, added=()):
    tree = {}
    defaults = {key: plain(default) for key, default in ppo_defaults(version).items()}
    for key, default in (defaults | dict(added)).items():
        *parents, name = key.split(".")
        node = tree
        for parent in parents:
            node = node.setdefault(parent, {})
        node[name] = default
    return yaml.safe_dump(tree)


def checkout(version, added=(), home=""):
    folder = f"{home}verl/trainer"
    return {f"{folder}/main_ppo.py": "", f"{folder}/config/ppo_trainer.yaml": config(version, added)}


@pytest.mark.parametrize("change", ["actor.ppo_micro_batch_size_per_gpu=48", "data.mine=1"])
def test_a_changed_copy_makes_a_failure_a_warning(ppo, change):
    stock = ppo(change, files=checkout("0.4.1"))
    changed = ppo(change, files=checkout("0.4.1", {"data.curriculum": False}))
    assert len(stock.rules("error")) == 1
    assert (changed.rules("error"), changed.rules("warning")) == ([], stock.rules("error"))


def test_a_copy_in_a_folder_named_verl_is_the_one_that_runs(ppo):
    change = "actor.fsdp_config.grad_offload=False"
    assert ppo(change).rules("warning") == ["unknown-setting"]
    assert ppo(change, files=checkout("0.2", home="verl/")).rules("error", "warning") == []


def test_keys_that_a_checkout_lacks_are_one_error(ppo):
    report = ppo("data.first=1 data.second=2 data.third=3 data.fourth=4", files=checkout("0.4.1"))
    assert report.rules("error") == ["override-refused"]
    assert report.says("`data.first`, `data.second`, `data.third` or `data.fourth`")


def test_a_checkout_with_the_kl_switch_needs_no_reference(ppo):
    change = "-ref.log_prob_micro_batch_size_per_gpu"
    assert ppo(change, files=checkout("0.3")).rules("error") == ["missing-setting"]
    files = checkout("0.3", {"algorithm.use_kl_in_reward": False})
    assert ppo(change, files=files).rules("error", "warning") == []


def test_a_program_loads_the_config_that_it_names(ppo):
    files = {
        "mix/main.py": OWN,
        "mix/config/ppo_trainer.yaml": config("0.4.1"),
        "mix/config/mixed.yaml": config("0.4.1", {"data.prefix": 0, "actor_rollout_ref.actor.ppo_epochs": 3}),
    }
    report = ppo("data.prefix=8", module="mix.main", files=files)
    assert (report.rules("error", "warning"), report.plan["updates_per_step"]) == ([], 12)


def test_a_config_path_that_is_not_at_hand_may_have_any_key(ppo):
    assert ppo("--config-path=/elsewhere/conf rollout.beams=2", release="0.5.0").rules("error") == []
    assert ppo("--config-path=config rollout.beams=2", release="0.5.0").rules("error") == ["unknown-setting"]


def test_another_frameworks_main_dapo_is_not_verl(analyze):
    assert analyze("torchrun -m examples.dapo.main_dapo trainer.epochs=2\n").run["framework"] is None


def test_the_later_dapo_recipe_takes_a_plus_on_its_former_keys(ppo):
    report = ppo("+reward_model.overlong_buffer.enable=True", module="recipe.dapo.main_dapo")
    assert report.rules("error", "warning") == []


def test_prime_repeats_prompts_under_a_key_of_its_own(ppo):
    report = ppo("algorithm.adv_estimator=rloo -rollout.n data.n_samples=4")
    assert report.plan["samples_per_step"] == 2048
    assert "group-of-one" not in report.rules("warning")


@pytest.mark.parametrize("change", ["trainer.nnodes=TO_BE_FILLED", "data.train_files='<your_data>/a.parquet'"])
def test_a_templates_blank_is_a_warning(ppo, change):
    report = ppo(change)
    assert (report.rules("error"), len(report.rules("warning"))) == ([], 1)


def test_a_command_of_the_projects_own_may_take_a_subcommand(analyze):
    report = analyze("python -m pears.cli train data.train_batch_size=8 actor_rollout_ref.rollout.n=2")
    assert (report.rules("error"), report.plan["samples_per_step"]) == ([], 16)


@pytest.mark.parametrize(
    ("key", "sequences"), [("+env.rollout.n=8", 4096), ("+agent.num_rollouts=8", None), ("+agent.max_turns=8", 512)]
)
def test_a_fork_that_makes_its_groups_under_another_key(ppo, key, sequences):
    assert ppo(f"rollout.n=1 {key}").plan["samples_per_step"] == sequences


def test_the_one_step_off_policy_trainer_counts_only_the_gpus_that_train(analyze):
    report = analyze(
        "python -m recipe.one_step_off_policy.main_ppo data.train_batch_size=8 actor_rollout_ref.rollout.n=2"
        " trainer.nnodes=1 trainer.n_gpus_per_node=6 rollout.n_gpus_per_node=2"
    )
    assert (report.plan["world_size"], report.plan["samples_per_step"]) == (6, 16)


def test_a_projects_config_on_top_of_the_installed_one(analyze):
    files = {
        "main.py": 'import hydra\n@hydra.main(config_path="config", config_name="own")\ndef main(c): pass\nmain()\n',
        "config/own.yaml": "hydra:\n  searchpath: [pkg://verl.trainer.config]\ndefaults: [ppo_trainer, _self_]\n",
    }
    report = analyze("python main.py actor_rollout_ref.rollout.n=2 data.train_batch_size=512", files=files)
    assert (report.plan["world_size"], report.plan["samples_per_step"]) == (8, 1024)


def test_a_key_added_under_the_wrong_section(ppo):
    assert ppo("+actor_rollout_ref.critic.optim.lr=1e-6").says("did you mean critic.optim.lr?")


@pytest.mark.parametrize(("name", "is_refused"), [("world_size", True), ("top_k", False)])
def test_a_key_added_to_a_dataclass_of_the_checkout(analyze, name, is_refused):
    files = {
        "verl/trainer/main_ppo.py": "",
        "verl/trainer/config/ppo_trainer.yaml": "actor_rollout_ref: {rollout: {_target_: verl.workers.config.R}}\n",
        "verl/workers/config/rollout.py": "class R:\n    top_k: int = 1\n",
    }
    report = analyze(f"python -m verl.trainer.main_ppo +actor_rollout_ref.rollout.{name}=2", files=files)
    assert report.says("even a `+` cannot add it") == is_refused


def test_a_run_that_only_validates_needs_no_epochs(ppo):
    assert not ppo("trainer.total_epochs=0 trainer.val_only=True", release="0.6.1").says("total_epochs")


@pytest.mark.parametrize(
    ("added", "sequences"), [({}, 1024), ({"env.rollout.n": 4}, 4096), ({"environment.group_size": 4}, None)]
)
def test_a_program_on_verl_whose_config_holds_all_its_settings(analyze, added, sequences):
    files = {
        "main.py": f"from verl.trainer.ppo.ray_trainer import RayPPOTrainer\n{OWN}",
        "config/mixed.yaml": config("0.4.1", {"algorithm.adv_estimator": "grpo", **added}),
    }
    report = analyze("python main.py", files=files)
    assert (report.plan["world_size"], report.plan["samples_per_step"]) == (8, sequences)


@pytest.mark.parametrize(
    ("call", "check", "errors"), [("", "", ["settings-conflict"]), ("", "# ", []), ("pass\n        # ", "", [])]
)
def test_a_check_that_the_checkout_has_commented_out(ppo, call, check, errors):
    trainer = f"""class RayPPOTrainer:
    def __init__(self):
        {call}self._validate_config()
    def _validate_config(self):
        config = self.config
        {check}assert config.data.train_batch_size >= config.actor_rollout_ref.actor.ppo_mini_batch_size
"""
    files = checkout("0.4.1") | {"verl/trainer/ppo/ray_trainer.py": trainer}
    report = ppo("data.train_batch_size=16 actor.ppo_mini_batch_size=256", files=files)
    assert report.rules("error", "warning") == errors


@pytest.mark.parametrize(("turns", "sequences"), [(50, None), (1, 4096)])
def test_verl_agent_trains_on_each_turn_of_an_episode(ppo, turns, sequences):
    assert ppo(f"rollout.n=1 +env.rollout.n=8 +env.max_steps={turns}").plan["samples_per_step"] == sequences


DRIVER = """\
import hydra, ray
from verl.trainer import ppo

@ray.remote(num_cpus=1)
class Runner:
    def run(self, config):
        assert not (config.data.curriculum and config.data.shuffle), "a curriculum needs the rows in order"
        ray.util.placement_group([])
        assert config.data.curriculum, "the workers are not followed"

@hydra.main(config_path="config", config_name="ppo_trainer")
def main(config):
    ray.get(Runner.options(name="driver").remote().run.remote(config))

main()
"""


def test_a_check_that_a_fork_adds_in_its_ray_task_is_evaluated(ppo):
    files = checkout("0.4.1", {"data.curriculum": False}) | {"verl/trainer/main_ppo.py": DRIVER}
    assert ppo(files=files).rules("error", "warning") == []
    report = ppo("data.curriculum=True", files=files)
    assert report.rules("error") == ["own-check-fails"]
    assert report.says("a curriculum needs the rows in order")


def test_a_copy_in_any_subfolder_is_found_unless_there_are_two(ppo):
    first = checkout("0.4.1", {"data.curriculum": False}, home="third_party/fork/")
    assert ppo("data.mine=1", files=first).rules("warning") == ["override-refused"]
    assert ppo("data.mine=1", files=checkout("0.4.1", home="other/")).rules("error", "warning") == []


@pytest.mark.parametrize("folder", ["/home/me/project", "'<your_path>'"])
def test_a_config_path_on_another_machine_is_found_by_its_end(ppo, folder):
    files = checkout("0.4.1") | {"scripts/conf/mine.yaml": config("0.4.1", {"data.prefix": 0})}
    report = ppo(f"--config-path={folder}/scripts/conf --config-name=mine +data.prefix=8", files=files)
    assert report.says("already has `data.prefix`")


@pytest.mark.parametrize(("name", "is_refused"), [("dapo_trainer", True), ("ppo_megatron_trainer", False)])
def test_dapos_program_with_ppos_config_lacks_dapos_keys(ppo, name, is_refused):
    report = ppo("+algorithm.filter_groups.enable=True", module=f"recipe.dapo.main_dapo --config-name={name}")
    assert ("override-refused" in report.rules("error", "warning")) == is_refused
