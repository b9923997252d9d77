"""What a Trainer's entry script decides. Expected values are sums on paper."""

import pytest

PROGRAM = """
import transformers
model = transformers.AutoModel.from_pretrained("m", device_map={})
args = transformers.TrainingArguments("o", per_device_train_batch_size=4)
transformers.Trainer(model, args).train()
"""


@pytest.mark.parametrize(("device_map", "batch"), [("'auto'", 4), ("None", 8), ("{'': 0}", None), ("input()", None)])
def test_a_model_that_is_spread_over_the_gpus_is_not_copied(analyze, device_map, batch):
    report = analyze("python train.py", "--gpus", "2", files={"train.py": PROGRAM.format(device_map)})
    assert report.plan("samples_per_step") == batch


@pytest.mark.parametrize(("size", "batch"), [(4, 8), (16, None)])
def test_a_flag_that_may_replace_the_batch_in_deepspeeds_config(analyze, size, batch):
    command = f"deepspeed --num_gpus 2 train.py --batch-size {size} --deepspeed_config ds.json"
    report = analyze(command, files={"ds.json": '{"train_micro_batch_size_per_gpu": 4}'})
    assert report.plan("samples_per_step") == batch
