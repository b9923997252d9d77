"""How severe a predicted failure is."""


def test_a_setting_that_an_unset_array_might_hold_is_missing_with_a_warning(analyze):
    script = "torchrun --nproc_per_node 8 pretrain_gpt.py {}--micro-batch-size 1 --global-batch-size 8\n"
    assert analyze(script.format("")).finding("missing-setting")["severity"] == "error"
    assert analyze(script.format("${MODEL_ARGS[@]} ")).finding("missing-setting")["severity"] == "warning"
