"""The Action from end to end: its own steps, a shallow clone, and a server on loopback."""

import re
from pathlib import Path

import pytest

from analyzer.github.comment import MARKER
from tests.github.server import BOT, MAX_CHARACTERS, TOKEN, Mishap
from tests.rendering import outside_code, table_rows
from tests.repository import BROKEN, GRPO, HALVED, TRAIN, VERL, Repository, embedded

pytestmark = pytest.mark.xdist_group("action")
BASE = {"train.sh": VERL, "analyze.toml": "dataset-size = 7680\n"}


def test_one_comment_is_made_updated_and_cleared(pull_request, server):
    pull = pull_request(BASE, {"train.sh": HALVED})
    job = pull.run()
    (comment,) = server.comments
    assert job.status == 0, job.log
    assert {"prompts per step 512 → 256", "total steps 105 → 210"} <= set(table_rows(comment["body"]))
    assert comment["body"] == MARKER + job.summary
    assert (job.outputs["comment"], job.outputs["comment-url"]) == ("created", comment["html_url"])
    assert (job.outputs["errors"], job.outputs["changed-runs"]) == ("0", "1")

    head = pull.push({"train.sh": BROKEN})
    job = pull.run()
    assert (job.status, job.outputs["errors"], job.outputs["comment"]) == (1, "1", "updated")
    assert "starts yes → no ❌" in table_rows(comment["body"])
    assert comment["body"].index("yes → no") < comment["body"].index("settings-conflict")
    assert f"(https://github.example/team/models/blob/{head}/train.sh#L7)" in comment["body"]
    assert "::error file=train.sh,line=7," in job.log

    pull.push({"train.sh": VERL + "echo done\n"})
    assert pull.run().status == 0
    assert comment["body"] == f"{MARKER}### analyze: no run changed, and nothing new was found\n"
    assert pull.run().outputs["comment"] == "unchanged"
    assert server.writes == ["POST", "PATCH", "PATCH"]


def test_old_findings_and_unrelated_files_say_nothing(pull_request, server):
    others = {"mkdocs.yml": "a: [", "package.json": "{}", "empty.sh": "", "lint.sh": "ruff check ."}
    job = pull_request({"train.sh": BROKEN}, {"train.sh": "# A remark.\n" + BROKEN, **others}).run(fail_on="warning")
    assert (job.status, job.outputs["comment"], server.writes) == (0, "none", [])
    assert "::error" not in job.log


def test_its_own_comment_is_found_on_the_second_page_behind_a_copy(pull_request, server):
    for _ in range(100):
        server.add(f"{MARKER}a copy", ("someone", "User"))
    own = server.add(f"{MARKER}earlier", BOT)
    pull_request(BASE, {"train.sh": HALVED}).run()
    assert server.writes == ["PATCH"]
    assert [one for one in server.comments if "512 → 256" in one["body"]] == [own]


def test_a_read_only_token_falls_back_and_still_fails(pull_request, server):
    server.mishaps = [Mishap("POST", 403, message="Resource not accessible by integration")]
    job = pull_request(BASE, {"train.sh": BROKEN}).run()
    assert (job.status, job.outputs["comment"], server.writes) == (1, "failed", ["POST"])
    assert re.search(r"(?m)^::warning .*forks.*read-only", job.log)
    assert "::error file=train.sh" in job.log
    assert "yes → no" in job.summary
    assert "read-only" in job.summary


@pytest.mark.parametrize(
    "mishaps",
    [
        [Mishap("GET", 429, {"Retry-After": 1}), Mishap("POST", 403, {"Retry-After": 1})],
        [Mishap("GET", 503), Mishap("POST", 502, is_done=True)],
    ],
    ids=["rate limits", "server errors"],
)
def test_passing_trouble_still_gives_one_comment(pull_request, server, mishaps):
    server.mishaps = list(mishaps)
    job = pull_request(BASE, {"train.sh": HALVED}).run()
    assert (job.status, job.outputs["comment"], len(server.comments), server.mishaps) == (0, "created", 1, [])


def test_an_oversized_report_is_cut_and_cut_again_after_a_422(pull_request, server):
    scripts = {f"runs/{'long-name-' * 12}{size}.sh": VERL.replace("=512", f"={size}") for size in range(8, 128, 2)}
    pull = pull_request({"README.md": ""}, scripts)
    job = pull.run()
    body = server.comments[0]["body"]
    assert len(job.summary) > MAX_CHARACTERS > len(body) > MAX_CHARACTERS * 0.9
    assert re.search(r"Left out for length: .*\d+ findings\. The \[job summary\]", body)
    assert "**error**" in body
    assert table_rows(body)

    pull.push({"one-more.sh": VERL})
    server.mishaps = [Mishap("PATCH", 422, message="Validation Failed")]
    assert pull.run().outputs["comment"] == "updated"
    assert len(server.comments[0]["body"]) < 5000


def test_lines_are_the_pull_requests_own_though_the_base_has_moved(pull_request, server):
    pull = pull_request(BASE, {"train.sh": BROKEN})
    pull.push({"train.sh": "# One.\n# Two.\n" + VERL, "other.sh": BROKEN}, branch="main")
    for clone in (pull.check_out(), pull.check_out("topic")):
        job = pull.run(clone)
        assert re.findall(r"::error file=(\S+?),line=(\d+)", job.log) == [("train.sh", "7")]
        assert f"/blob/{pull.origin.git('rev-parse', 'topic')}/train.sh#L7)" in job.summary


def test_a_checkout_that_cannot_be_compared_says_what_to_set(pull_request, tmp_path):
    pull = pull_request(BASE, {"train.sh": HALVED})
    for depth, status in ((1, 2), (2, 0)):
        clone = pull.check_out(depth=depth)
        clone.git("remote", "set-url", "origin", tmp_path / "closed")
        job = pull.run(clone)
        assert (job.status, "`fetch-depth: 2`" in job.log) == (status, bool(status))
    job = pull.run(pull.check_out("main"))
    assert (job.status, "`ref`" in job.log) == (2, True)


def test_the_advice_on_pull_request_target_names_checkouts_opt_in(pull_request):
    pull = pull_request(BASE, {"train.sh": HALVED})
    job = pull.run(pull.check_out("main"), variables={"GITHUB_EVENT_NAME": "pull_request_target"})
    assert (job.status, "`allow-unsafe-pr-checkout: true`" in job.log) == (2, True)


def test_a_checkout_that_another_user_owns_as_in_a_container(pull_request):
    pull = pull_request(BASE, {"train.sh": BROKEN})
    # Git's own switch for its tests of "dubious ownership".
    job = pull.run(variables={"GIT_TEST_ASSUME_DIFFERENT_OWNER": "1"})
    assert (job.status, job.outputs["errors"]) == (1, "1"), job.log


@pytest.mark.parametrize("paths", [".", "runs", "src/models/runs"])
def test_a_checkout_in_a_subfolder_beside_another_repository(pull_request, paths):
    pull = pull_request({"runs/train.sh": VERL}, {"runs/train.sh": BROKEN})
    workspace = pull.check_out(path="src/models").path.parents[1]
    Repository(workspace / "other", {"b.sh": BROKEN})
    job = pull.run(workspace=workspace, paths=paths)
    assert (job.status, re.findall(r"::error file=(\S+?),", job.log)) == (1, ["runs/train.sh"])
    assert f"/blob/{pull.origin.git('rev-parse', 'topic')}/runs/train.sh#L7)" in job.summary


def test_a_pull_request_may_delete_what_paths_names(pull_request):
    before = {"old/a.sh": VERL, "b.sh": VERL, "c.sh": VERL}
    job = pull_request(before, {"old/a.sh": None, "b.sh": None}).run(paths="old\nb.sh\nc.sh")
    assert (job.status, "2 runs removed" in job.summary) == (0, True), job.log


def test_launches_in_other_files_are_compared(pull_request):
    before, after = (embedded(f"{TRAIN} --learning_rate {rate}") for rate in ("1e-5", "1e-3"))
    job = pull_request(before, after).run()
    assert (job.status, job.outputs["changed-runs"]) == (0, "4"), job.log
    assert "learning_rate 1e-5 → 1e-3" in table_rows(job.summary)


def test_a_push_is_checked_whole_and_gets_no_comment(pull_request, server):
    pull = pull_request({"train.sh": BROKEN}, {})
    job = pull.run(pull.check_out("main"), {"ref": "refs/heads/main"}, fail_on="never")
    assert (job.status, job.outputs["errors"], server.requests) == (0, "1", [])


def test_nothing_is_run_and_nothing_outside_the_checkout_is_read(pull_request, server, tmp_path):
    outside, mark = tmp_path / "outside", tmp_path / "ran"
    outside.mkdir()
    private = {
        "a.sh": TRAIN.replace("size 4", "size 4217"),
        "b.env": "SIZE=4217",
        "c.yaml": "per_device_train_batch_size: 4217",
        "d.toml": "dataset-size = 33736",
        "e.jsonl": '{"a": 1}\n' * 33736,
        "f.py": "from transformers import Trainer, TrainingArguments\n"
        "Trainer(args=TrainingArguments(per_device_train_batch_size=4217)).train()",
        "g.txt": "transformers==4.21.7",
    }
    for name, text in private.items():
        (outside / name).write_text(text)
    sized, harmful = TRAIN.replace("size 4", "size $SIZE"), f"open({str(mark)!r}, 'w')"
    files = {
        **dict.fromkeys(
            ("venv.py", "pip.py", "json.py", "sitecustomize.py", "analyzer/__init__.py", "train.py"), harmful
        ),
        "runs.sh": f"touch {mark}\nX=$(touch {mark})\n{TRAIN}",
        "link.sh": outside / "a.sh",
        "away": outside,
        "absolute.sh": f"source {outside}/b.env\n{sized}",
        "relative.sh": f"source ../outside/b.env\n{sized}",
        "through.sh": f"source away/b.env\n{sized}",
        "inside-git.sh": f"source .git/kept\nsource kept\n{sized}",
        "kept": Path(".git/kept"),
        "recipe.sh": f"torchrun --nproc_per_node 2 sft.py --config {outside}/c.yaml",
        "set/analyze.toml": outside / "d.toml",
        "set/a.sh": TRAIN,
        "data.sh": f"{TRAIN} --train_file {outside}/e.jsonl",
        "entry.sh": f"torchrun --nproc_per_node 1 {outside}/f.py",
        "pin/requirements.txt": outside / "g.txt",
        "pin/a.sh": f"{TRAIN} --eval_strategy no",
    }
    pull = pull_request({"README.md": ""}, files)
    clone = pull.check_out()
    clone.write({".git/kept": "SIZE=4217"})
    job = pull.run(clone)
    assert job.status == 0, job.log
    assert job.outputs["changed-runs"] == "10"
    assert not re.search(
        r"4217|8434|4\.21", re.sub(r"[0-9a-f]{40}", "", job.log + job.summary + server.comments[0]["body"])
    )
    assert not mark.exists()


def test_a_pull_requests_text_stays_text(pull_request, server):
    text = "@team #12 <img src=x> [a](https://example.com) ##[group] ``` | *b*"
    secret = "hf_" + "k7" * 17
    script = f"HF_TOKEN={secret} {GRPO} 2 --dataset_name '{text} {secret}' --max_steps '{text}\n::add-mask::x'"
    name = "@team <i>|`\n::group::x.sh"
    job = pull_request({name: f"{GRPO} 3 --dataset_name old", "requirements.txt": "trl==0.15.2"}, {name: script}).run()
    body = server.comments[0]["body"]
    assert "@team #12" in body.replace("`", "")
    assert not re.search(
        r"@|#12|<img|<i>|<em>|example\.com", re.sub(r'href="https://github\.example\S*', "", outside_code(body))
    )
    assert set(re.findall(r"(?m)^\s*::([\w-]+)", job.log)) == {"error"}
    assert "##[" not in job.log
    assert not any(credential in body + job.log + job.summary for credential in (secret, TOKEN))
