"""Bug reports as people write them. All are composed, after public ones of the same kinds."""

import pytest

PYTHON_REPORT = """Four GPUs, and there are as many steps as rows. Why?

```python
  config = GRPOConfig(
      per_device_train_batch_size=1,  # (small cards
      num_generations=4,
      num_train_epochs=1,
)
```

```
***** Running training *****
  Num examples = 1,200
  Instantaneous batch size per device = 1
  Total train batch size (w. parallel, distributed & accumulation) = 4
  Gradient Accumulation steps = 1
  Total optimization steps = 1,200
```
"""
LEFT_OVER = "ValueError: Some specified arguments are not used by the HfArgumentParser: "


@pytest.fixture
def pasted(analyze):
    return lambda text: analyze(None, "report.md", files={"report.md": text})


def test_a_config_in_python_beside_a_banner(pasted):
    report = pasted(PYTHON_REPORT)
    assert (report.run["framework"], report.run["verdict"]) == ("trl-grpo", "consistent")
    assert report.finding("batch-counts-completions")["locations"][0]["line"] == 6


def test_an_excerpt_that_leaves_a_setting_out_gets_no_error(pasted):
    report = pasted(PYTHON_REPORT.replace("      num_generations=4,\n", ""))
    assert report.rules("error") == []
    assert any("num_generations to 4" in line for line in report.finding("log-disagrees")["help"])


@pytest.mark.parametrize(
    "form", ["{}", "Same here, with my settings:\n\n`ValueError: {}`", "It says\n\n    ValueError: {}"]
)
def test_a_refusal_without_its_traceback(pasted, form):
    message = "The global train batch size (7 x 1) must be evenly divisible by the number of generations (8)."
    assert any("8 → 7" in line for line in pasted(form.format(message)).finding("batch-not-divisible")["help"])


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (LEFT_OVER + r"['\r']", "Windows line ends"),
        (LEFT_OVER + "['--torch_dtype', 'bfloat16']", "removed in trl 0.27"),
        (LEFT_OVER + "['--local-rank=0']", "use torchrun"),
        (LEFT_OVER + "['of', 'data']", "quote a value"),
        (
            "Please correct the following DeepSpeed config values that mismatch TrainingArguments values:\n"
            "- ds train_batch_size=8 vs hf train_batch_size (calculated)=128\n",
            '"auto" for train_batch_size',
        ),
    ],
)
def test_a_refusal_alone_is_explained(pasted, text, words):
    assert words in pasted(text).finding("run-crashed")["help"][0]
