"""Makes the real runs, inside the environment under test: `worker.py MODEL_FOLDER MODULE...`.

Imports take far longer than a run, so the modules are imported once, and every Python process that a launch would
start is a fork of this one. The framework's own command and torchrun really run, and start their processes so too.
Reads a job from each line of standard input, and answers each with its exit status.
"""

import gc
import importlib
import json
import os
import runpy
import signal
import subprocess
import sys
from pathlib import Path

MAX_RUN_SECONDS = 180
COMMANDS = {"torchrun": "torch.distributed.run", "llamafactory-cli": "llamafactory.cli", "swift": "swift.cli.main"}


def run_python(words):
    """Does what the command would do in a new interpreter."""
    if words[0] in COMMANDS:
        words = ["python", "-m", COMMANDS[words[0]], *words[1:]]
    words = words[2:] if words[1] == "-u" else words[1:]
    if words[0] == "-m":
        sys.argv = words[1:]
        runpy.run_module(words[1], run_name="__main__", alter_sys=True)
    else:
        sys.argv = words
        runpy.run_path(words[0], run_name="__main__")


def fork(words, environment):
    if child := os.fork():
        return child
    # torchrun stops a rank by its process group, and its own handlers are not the rank's.
    os.setsid()
    for number in (signal.SIGTERM, signal.SIGINT, signal.SIGHUP, signal.SIGQUIT):
        signal.signal(number, signal.SIG_DFL)
    signal.alarm(MAX_RUN_SECONDS)
    os.environ.update(environment or {})
    status = 1
    try:
        run_python([str(word) for word in words])
        status = 0
    except SystemExit as stop:
        status = stop.code if isinstance(stop.code, int) else int(stop.code is not None)
    except Exception:
        sys.excepthook(*sys.exc_info())
    finally:
        sys.stdout.flush()
        os._exit(status)


class ForkingPopen(subprocess.Popen):
    def _execute_child(self, args, executable, preexec_fn, close_fds, pass_fds, cwd, env, *rest):
        if args[0] in (sys.executable, "python", *COMMANDS) and "-c" not in args:
            self.pid, self._child_created = fork(args, env), True
        else:
            super()._execute_child(args, executable, preexec_fn, close_fds, pass_fds, cwd, env, *rest)


def record(**measured):
    Path("measured.json").write_text(json.dumps(measured))


def watch_trainer():
    """ms-swift ignores Trainer's default callbacks, so the handler itself is watched."""
    from transformers.trainer_callback import CallbackHandler

    on_step_end = CallbackHandler.on_step_end

    def watched(self, args, state, control, **more):
        if args.process_index == 0:
            batch = args.per_device_train_batch_size * args.gradient_accumulation_steps * args.world_size
            # PPO's loop has a batch of its own, and a bar that may count something else than its steps.
            batch, total = getattr(args, "batch_size", None) or batch, getattr(args, "num_total_batches", None)
            record(total=total or state.max_steps, processes=args.world_size, batch=batch)
        return on_step_end(self, args, state, control, **more)

    CallbackHandler.on_step_end = watched


def watch_lightning():
    from lightning.pytorch import LightningModule

    def watched(self):
        trainer = self.trainer
        if trainer.is_global_zero and trainer.global_step:
            batch = trainer.datamodule.batch_size * trainer.accumulate_grad_batches * trainer.world_size
            record(total=trainer.global_step, processes=trainer.world_size, batch=batch)

    LightningModule.on_train_end = watched


def save_tiny_model(folder):
    """A random one-layer Llama whose words are the digits."""
    import tokenizers
    import transformers

    words = ["<pad>", "<unk>", "<eos>", *"0123456789"]
    core = tokenizers.Tokenizer(tokenizers.models.WordLevel({word: i for i, word in enumerate(words)}, "<unk>"))
    core.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    special = {"pad_token": "<pad>", "unk_token": "<unk>", "eos_token": "<eos>"}
    inputs = ["input_ids", "attention_mask"]
    tokenizer = transformers.PreTrainedTokenizerFast(tokenizer_object=core, model_input_names=inputs, **special)
    tokenizer.save_pretrained(folder)
    sizes = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    config = transformers.LlamaConfig(vocab_size=32, pad_token_id=0, bos_token_id=None, eos_token_id=2, **sizes)
    transformers.set_seed(0)
    transformers.LlamaForCausalLM(config).save_pretrained(folder)


def run_job(job):
    os.chdir(job["folder"])
    with open(job["log"], "w") as log:
        for stream in (sys.stdout, sys.stderr):
            os.dup2(log.fileno(), stream.fileno())
    return subprocess.run(job["words"], env=job["environment"], check=False).returncode


def main():
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    # torchrun takes the class when it is imported.
    subprocess.Popen = ForkingPopen
    model, *names = sys.argv[1:]
    for name in ("torch._dynamo", "torch.distributed.launcher.api", *names):
        module, _, member = name.partition(":")
        # A package that loads lazily does so when a member is asked for.
        getattr(importlib.import_module(module), member or "__name__")
    if "transformers" in sys.modules:
        save_tiny_model(model)
        watch_trainer()
    else:
        watch_lightning()
    gc.freeze()
    for line in sys.stdin:
        print(run_job(json.loads(line)), file=answers, flush=True)


if __name__ == "__main__":
    main()
