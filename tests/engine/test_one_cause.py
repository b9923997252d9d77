"""A stop that both the framework's table and the project's own code predict is one finding."""

PROGRAM = """\
import argparse, openrlhf
parser = argparse.ArgumentParser()
parser.add_argument("--advantage_estimator")
parser.add_argument("--n_samples_per_prompt", type=int)
args = parser.parse_args()
if args.advantage_estimator == "group_norm":
    assert args.n_samples_per_prompt > 1, f"{args.advantage_estimator} requires n_samples_per_prompt > 1"
"""


def test_a_check_that_the_copy_shares_with_its_framework_is_one_error(analyze):
    script = "python -m openrlhf.cli.train_ppo_ray --advantage_estimator group_norm --n_samples_per_prompt 1\n"
    report = analyze(script, files={"openrlhf/cli/train_ppo_ray.py": PROGRAM})
    assert report.rules("error") == ["settings-conflict"]
