import pytest

from analyzer.cli import FORMATS
from analyzer.pipeline.secrets import Masker

# Made up, and joined here so that no scanner takes this file for a leak.
TOKEN = "hf_" + "Qw3rTy" * 6
HEX = "0a1b2c3d4e" * 4
WORDS = "correcthorsebatterystaple"
NAMES = ("WANDB_API_KEY_TEAM", "OPENAI_API_KEYS", "PGPASSWORD", "AZURE_STORAGE_KEY", "accessToken", "DB_PASS")
FAILING = "torchrun train.py --per_device_train_batch_size 4 --max_steps 1e3"


@pytest.mark.parametrize("form", FORMATS)
@pytest.mark.parametrize(
    ("script", "secret"),
    [
        (f"HF_TOKEN={TOKEN} {FAILING}", TOKEN),
        (f"export WANDB_API_KEY='{HEX}'; {FAILING} --run_name $WANDB_API_KEY", HEX),
        (f"KEY={HEX}; {FAILING} --hub_token $KEY", HEX),
        (f"{FAILING} --hub_token={HEX}", HEX),
        (f"{FAILING} --dataset_name https://me:{HEX}@data.example/x", HEX),
        (f"wandb login {HEX} && {FAILING}", HEX),
        (f'DB_PASSWORD="${{DB_PASSWORD:-{HEX}}}" {FAILING}', HEX),
        (f"{FAILING} --seed {TOKEN}", TOKEN),
        (f'export WANDB_API_KEY= "{WORDS}"\n{FAILING}', WORDS),
        (f"API_KEY= {WORDS}\n{FAILING} --run_name $API_KEY", WORDS),
        (f"{FAILING} --password {WORDS}--max_steps 1", WORDS),
        *((f"export {name}={WORDS}; {FAILING} --run_name ${name}", WORDS) for name in NAMES),
        (f"AZURE_KEY={HEX}; {FAILING} --run_name $AZURE_KEY", HEX),
        (f"{FAILING} --accessToken {WORDS}", WORDS),
        (f"{FAILING} --dataset_name https://{HEX}@data.example/x", HEX),
        (f"{FAILING} --dataset_name https://me:p@ss{WORDS}@data.example/x", WORDS),
        (f"{FAILING} --dataset_name 'https://data.example/x?sv=1&sig={WORDS}'", WORDS),
        (f"{FAILING} --notify https://hooks.slack.example/services/T0/B0/{HEX}", HEX),
        (f"{FAILING} --notify https://discord.example/api/webhooks/1234/{HEX}", HEX),
        (f"wandb login --host https://wandb.example {HEX} && {FAILING}", HEX),
    ],
)
def test_credentials_reach_no_report(write, command, form, script, secret):
    log = f"Traceback (most recent call last):\nValueError: bad token={secret}\n"
    result = command(
        "--format",
        form,
        "--show-settings",
        "train.sh",
        "train.log",
        folder=write({"train.sh": script, "train.log": log}),
    )
    assert result.status == 1
    assert secret[4:16] not in result.out + result.err


@pytest.mark.parametrize(
    "text",
    [
        "--tokenizer_name models/llama-tokenizer",
        "--eos_token <|im_end|> --pad_token [PADDING]",
        "--max_token_len=1048576 ppo_max_token=32768000",
        "--input_key context_messages",
        "--hub_token $HF_TOKEN",
        "--task-name sk-learn-questions-and-more",
        "MAX_TOKEN=131072",
        "INPUT_KEY=context_messages",
        "--tokenizer_path org/llama3tokenizer128k",
        "actor.loss_agg_mode=token-mean --placeholder_token '<cat-toy>' --image_token IMG_CONTEXT",
        "GOOGLE_APPLICATION_CREDENTIALS=/home/me/key.json",
        "ssh://git@host.example/x.git http://localhost:8000/v1 --rdzv_endpoint head:29500",
    ],
)
def test_other_text_is_left_alone(text):
    assert Masker()(text) == text


@pytest.mark.parametrize(
    "line",
    [
        f"RuntimeError: Command '['wandb', 'login', '--host', 'https://w.example', '{HEX}']' failed",
        f"RuntimeError: cmd = ['train.py', '--hub_token', '{HEX}']",
        f'ValueError: bad config {{"accessToken": "{HEX}"}}',
        *(f"ValueError: {'x ' * length}https://me:{HEX}@data.example/x" for length in range(95, 112, 4)),
    ],
)
def test_a_log_alone_leaks_nothing_also_where_its_message_is_shortened(write, command, line):
    result = command(
        "a.log", "--format", "json", folder=write({"a.log": f"Traceback (most recent call last):\n{line}\n"})
    )
    assert result.status == 1
    assert HEX[:6] not in result.out


def test_a_variable_that_only_shares_the_line_is_hidden_whatever_its_name(write, command):
    out = command("a.sh", "--format", "markdown", folder=write({"a.sh": f"ZZ={WORDS} N=16 {FAILING}"})).out
    assert f"ZZ={'*' * len(WORDS)} N=16" in out


@pytest.mark.parametrize("form", FORMATS)
def test_a_credential_given_with_set_is_masked(write, command, form):
    folder = write({"a.sh": "torchrun train.py --per_device_train_batch_size 4"})
    result = command("a.sh", "--set", f"hub_token={WORDS}", "--format", form, "--show-settings", folder=folder)
    assert result.status == 0
    assert WORDS not in result.out


@pytest.mark.parametrize(
    "text",
    [
        f"os.environ['WANDB_API_KEY'] = '{WORDS}'",
        f'os.environ.setdefault("HF_TOKEN", "{WORDS}")',
        f'api_key: str = "{WORDS}"',
        f'api_key: Optional[str] = field(default="{HEX}")',
        f'parser.add_argument("--wandb_key", type=str, default="{HEX}")',
        f'["--api_key","{WORDS}"]',
        f"login('{HEX}')",
        f"- name: WANDB_API_KEY\n  value: {HEX}",
        f"ENV WANDB_API_KEY {HEX}",
        f"  hub_token ............ {WORDS}",
        f"export HF_TOKEN=$'{WORDS}'",
        f"HF_TOKEN_NEW={WORDS}",
        f"VISION_TOKEN={HEX}",
        f"--wandb {HEX}",
        f"curl -u me:{WORDS} https://data.example",
        f"sshpass -p {WORDS} ssh node1",
        f"echo {WORDS} | docker login --password-stdin",
        f"aws configure set aws_secret_access_key {HEX}",
        f"password={'x' * 500}{WORDS}",
        f"mysql -u me -p{WORDS} runs",
        f"redis-cli -h head -a {WORDS} ping",
        f"OPENAI_API_KEYS=({HEX} '{WORDS}')",
        f'"api_keys": ["{HEX}", "{WORDS}"]',
        f"api_keys:\n  - {HEX}\n  - {WORDS}\n",
        f"--api_keys {HEX} {WORDS} --seed 1",
    ],
)
def test_a_credential_is_found_in_other_languages_too(text):
    masked = Masker()(text)
    assert len(masked) == len(text)
    assert WORDS[:8] not in masked
    assert HEX[:8] not in masked


@pytest.mark.parametrize(
    "text",
    [
        "total_tokens = args.batch_size * 4",
        "token=args.hub_token",
        "size mismatch for model.embed_tokens.weight: copying a param",
        "--token_pooling average --warmup_tokens 375*10**6 --use_wandb offline",
        "--data_path data/robot/episodes_2024_v1_train",
        "KeyError: 'llama3modelconfig2'",
        "--input_keys question answers --special_tokens [CLS] [SEP] stop_tokens=['<|im_end|>', 'Observation']",
        "mysql -u me -p runs",
        f"--hub_token $HF_TOKEN --model_revision {HEX}",
        f"--tokenizer_path /cache/snapshots/{HEX}/tokenizer.json",
    ],
)
def test_the_words_of_training_are_no_credentials(text):
    assert Masker()(text) == text


def test_a_password_in_capitals_is_masked_and_a_blank_to_fill_in_is_not():
    assert Masker()("DB_PASSWORD=MY_SECRET HF_TOKEN=TO_BE_FILLED") == "DB_PASSWORD=********* HF_TOKEN=TO_BE_FILLED"


def test_a_patch_does_not_quote_a_generated_key_of_any_name(write, command):
    result = command("a.sh", "--diff", folder=write({"a.sh": f"ZZ={HEX}\n{FAILING}\n"}))
    assert HEX[:8] not in result.out
    assert "a.sh is left out of the patch" in result.err


def test_a_usage_error_is_masked(write, command):
    result = command("a.sh", "--gpus", TOKEN, folder=write({"a.sh": FAILING}))
    assert result.status == 2
    assert TOKEN[4:16] not in result.err


def test_a_recipes_credential_is_masked_where_a_log_repeats_it(write, command):
    recipe = f"model_name_or_path: m\nstage: sft\nfinetuning_type: lora\ndataset: d\nhf_hub_token: {WORDS}\n"
    log = f"Traceback (most recent call last):\nValueError: the hub refused {WORDS}\n"
    out = command("r.yaml", "a.log", folder=write({"r.yaml": recipe, "a.log": log})).out
    assert "the hub refused *****" in out
    assert WORDS not in out
