"""Makes the real runs, inside the environment under test.

Imports take far longer than a run, so they are done once, and each rank is a fork that is given torchrun's variables.
Reads a job from each line of standard input, and answers each with a line: the first exit status that is not 0, or 0.
"""

import gc
import importlib
import json
import os
import runpy
import signal
import socket
import sys
from pathlib import Path

import tokenizers
import transformers
import trl

MAX_RUN_SECONDS = 120
# What each run would otherwise import anew. The arguments come before datasets: its `Union[str, dict]` can stand in
# for their `Union[dict, str]` in typing's cache, and the parser then refuses a path (seen in transformers 4.53.3).
_LAZY_MODULES = (
    "transformers.training_args",
    "torch._dynamo",
    "torch.distributed.tensor",
    "datasets.packaged_modules.json.json",
)
_LAZY_CLASSES = ("SFTTrainer", "DPOTrainer", "GRPOTrainer", "TrlParser", "ModelConfig")


def save_tiny_model(folder):
    """A random one-layer Llama whose words are the digits."""
    words = ["<pad>", "<unk>", "<eos>", *"0123456789"]
    core = tokenizers.Tokenizer(tokenizers.models.WordLevel({word: i for i, word in enumerate(words)}, "<unk>"))
    core.pre_tokenizer = tokenizers.pre_tokenizers.Whitespace()
    transformers.PreTrainedTokenizerFast(
        tokenizer_object=core,
        pad_token="<pad>",
        unk_token="<unk>",
        eos_token="<eos>",
        model_input_names=["input_ids", "attention_mask"],
    ).save_pretrained(folder)
    config = transformers.LlamaConfig(
        vocab_size=len(words),
        hidden_size=16,
        intermediate_size=16,
        num_hidden_layers=1,
        num_attention_heads=2,
        pad_token_id=0,
        bos_token_id=None,
        eos_token_id=2,
    )
    transformers.set_seed(0)
    transformers.LlamaForCausalLM(config).save_pretrained(folder)


def witness(finishes):
    class Witness(transformers.TrainerCallback):
        def on_step_end(self, args, state, control, **_):
            if state.is_world_process_zero and state.global_step == 1:
                Path("started.json").write_text(json.dumps({"total": state.max_steps, "processes": args.world_size}))
                if not finishes:
                    os.kill(os.getpid(), signal.SIGKILL)
            elif not finishes:
                # Leaving first would break rank 0's connection.
                signal.pause()

    return Witness


def run_rank(job, rank, port):
    """Ends as `python ENTRY ARGUMENTS` would."""
    os.chdir(job["folder"])
    log = os.open("train.log", os.O_WRONLY | os.O_CREAT | os.O_APPEND)
    os.dup2(log, sys.stdout.fileno())
    os.dup2(log, sys.stderr.fileno())
    signal.alarm(MAX_RUN_SECONDS)
    if job["processes"] > 1:
        os.environ.update(dict.fromkeys(("RANK", "LOCAL_RANK"), str(rank)))
        os.environ.update(dict.fromkeys(("WORLD_SIZE", "LOCAL_WORLD_SIZE"), str(job["processes"])))
        os.environ.update(MASTER_ADDR="127.0.0.1", MASTER_PORT=str(port))
    transformers.trainer.DEFAULT_CALLBACKS.append(witness(job["finishes"]))
    sys.argv = job["argv"]
    status = 1
    try:
        runpy.run_path(sys.argv[0], run_name="__main__")
        status = 0
    except SystemExit as stop:
        status = stop.code
    except Exception:
        sys.excepthook(*sys.exc_info())
    finally:
        os._exit(status)


def run_job(job):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    ranks = {os.fork() or run_rank(job, rank, port) for rank in range(job["processes"])}
    status = 0
    while ranks and not status:
        ended, code = os.wait()
        ranks.remove(ended)
        status = os.waitstatus_to_exitcode(code)
    # Like torchrun, stop the other ranks once one has failed.
    for rank in ranks:
        os.kill(rank, signal.SIGTERM)
        os.waitpid(rank, 0)
    return status


def main():
    answers = os.fdopen(os.dup(sys.stdout.fileno()), "w")
    os.dup2(sys.stderr.fileno(), sys.stdout.fileno())
    for name in _LAZY_MODULES:
        importlib.import_module(name)
    for name in _LAZY_CLASSES:
        getattr(trl, name)
    save_tiny_model(sys.argv[1])
    gc.freeze()
    for line in sys.stdin:
        print(run_job(json.loads(line)), file=answers, flush=True)


if __name__ == "__main__":
    main()
