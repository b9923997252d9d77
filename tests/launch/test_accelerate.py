import pytest

DDP = "distributed_type: MULTI_GPU\nnum_processes: 8\n"
ZERO = "distributed_type: DEEPSPEED\nnum_processes: 8\ndeepspeed_config:\n  gradient_accumulation_steps: 2\n"
FSDP = "distributed_type: FSDP\nnum_processes: 8\nparallelism_config:\n  parallelism_config_tp_size: 2\n"


@pytest.fixture
def accelerate(launch):
    def read(config, flags="", **files):
        option = "--config_file c.yaml" if config is not None else ""
        return launch(f"accelerate launch {option} {flags} t.py", {"c.yaml": config or "", **files})

    return read


@pytest.mark.parametrize(
    ("config", "flags", "world_size", "kind"),
    [
        (DDP, "", 8, "MULTI_GPU"),
        ("\ufeff" + DDP.replace("\n", "\r\n"), "--num-processes 6", 6, "MULTI_GPU"),
        (DDP, "--num_machines 2 --machine_rank $RANK", 8, "MULTI_GPU"),
        (DDP, "--num_machines $NODES", 8, "MULTI_GPU"),
        (DDP, "$MORE", None, "MULTI_GPU"),
        (FSDP + "  parallelism_config_dp_shard_size: 4\n", "", 8, "FSDP"),
        ("distributed_type: NO\n", "", 1, "NO"),
        ("distributed_type: NO\n", "--multi_gpu --num_processes 2", 2, "MULTI_GPU"),
        (None, "--num_processes 4", 4, "MULTI_GPU"),
        (None, "--cpu", 1, "NO"),
        (None, "", None, "MULTI_GPU"),
        (None, "--config_file elsewhere.yaml", None, None),
        (None, "--config_file elsewhere.yaml --num_processes 7", 7, None),
    ],
)
def test_layout(accelerate, problems, config, flags, world_size, kind):
    found = accelerate(config, flags)
    assert (found.layout.world_size.data, found.options.text("distributed_type")) == (world_size, kind)
    assert problems(found) == []


def test_multi_gpu_switches_off_the_configs_deepspeed(accelerate, problems):
    found = accelerate(ZERO, "--multi_gpu")
    assert (found.layout.world_size.data, found.options.text("distributed_type")) == (8, "MULTI_GPU")
    assert [problem.partition(":")[0] for problem in problems(found)] == ["launcher-option-ignored"]


def test_without_a_config_every_visible_gpu_trains(launch):
    found = launch("CUDA_VISIBLE_DEVICES=2,3,4 accelerate launch t.py")
    assert found.layout.world_size.data == 3
    assert found.premises == ("no default accelerate config",)


def test_a_config_that_is_not_at_hand_is_a_gap(accelerate):
    assert accelerate(None, "--config_file elsewhere.yaml").options.gaps == ("elsewhere.yaml",)


@pytest.mark.parametrize("spelling", ["NO", "'NO'"])
def test_type_no_starts_one_process(accelerate, problems, spelling):
    found = accelerate(f"distributed_type: {spelling}\n", "--num_processes 4")
    assert (found.layout.world_size.data, found.layout.distributed) == (1, False)
    assert "1 process, not 4" in problems(found)[0]


def test_processes_are_rounded_down_by_the_machines(accelerate, problems):
    found = accelerate(DDP, "--num_machines 3")
    assert found.layout.world_size.data == 6
    assert "only 6 start" in problems(found)[0]


def test_processes_taken_as_those_of_one_machine(launch):
    (finding,) = launch("accelerate launch --multi_gpu --num_machines 2 --num_processes 8 t.py", gpus=8).findings
    assert finding.help == ("use --num_processes 16",)


@pytest.mark.parametrize(("flag", "steps"), [("", 2), ("2", 2), ("4", None)])
def test_which_nested_key_wins_depends_on_the_release(accelerate, flag, steps):
    options = accelerate(ZERO, flag and f"--gradient_accumulation_steps {flag}").options
    assert options.number("deepspeed_config.gradient_accumulation_steps").data == steps


@pytest.mark.parametrize(
    ("keys", "world_size"),
    [("  deepspeed_multinode_launcher: standard\n", 8), ("  deepspeed_hostfile: hosts\n", 12), ("", 4)],
)
def test_deepspeed_on_several_machines(accelerate, keys, world_size):
    found = accelerate(ZERO + keys, "--num_machines 2", hosts="a slots=8\nb slots=8\nc slots=8\n")
    assert found.layout.world_size.data == world_size


@pytest.mark.parametrize(
    ("config", "flags", "sign"),
    [
        (None, "--multi_gpu --use_deepspeed", "You can only use one of"),
        (None, "--multi_gpu --num_processes 1", "at least 2 processes"),
        (None, "--num_proc 2", "unrecognized arguments"),
        (None, "--mixed_precision bfloat16", "invalid choice"),
        (DDP, "--gpu_ids 0 --num_processes 1", "Less than two GPU ids"),
        (DDP, "--gpu_ids 0,1", "invalid device ordinal"),
        ("distributed_type: FSDP\n", "", "manually pass in `--num_processes`"),
        ("num_processes: 2\n", "", "`distributed_type` must be specified"),
        (DDP.replace("MULTI_GPU", "multi_gpu"), "", "is not a valid DistributedType"),
        (DDP + "zero_stage: 2\n", "", "had unknown keys"),
        (DDP + "\tdebug: true\n", "", "yaml.scanner"),
        (ZERO + "  deepspeed_config_file: ds.json\n", "", "the following accelerate config variables will be ignored"),
        (FSDP, "", "does not match num_processes"),
    ],
)
def test_start_up_errors(accelerate, config, flags, sign):
    (failure,) = accelerate(config, flags).failures
    assert sign in failure.signatures


@pytest.mark.parametrize(("policy", "count"), [("SIZE", 1), ("SIZE_BASED_WRAP", 0), ("no_wrap", 0)])
def test_fsdp_values(launch, policy, count):
    config = f"distributed_type: FSDP\nnum_processes: 2\nfsdp_config:\n  fsdp_auto_wrap_policy: {policy}\n"
    assert len(launch("accelerate launch --config_file a.yaml train.py", {"a.yaml": config}).failures) == count


def test_a_config_may_leave_the_count_to_torchrun(launch, problems):
    files = {"c.yaml": "distributed_type: FSDP\nnum_machines: 1\nnum_processes: gpu\n"}
    found = launch("accelerate launch --config_file c.yaml t.py", files, gpus=4)
    assert (found.layout.world_size.data, problems(found)) == (4, [])
