from analyzer.logs.model import Crash, Death, Log
from analyzer.planning.observed import Authority, Observed, merge
from analyzer.source import Span
from analyzer.values import Value


def source(path, authority=Authority.PRINTED, errors=(), **quantities):
    span = Span(path, 1, 1, 1, 1)
    return Observed(
        log=Log(path, span),
        authority=authority,
        quantities={name: Value(number) for name, number in quantities.items()},
        crashes=[Crash(Death.EXCEPTION, message, span, 0) for message in errors],
    )


def test_a_saved_file_outranks_a_fuller_log_in_either_order():
    log = source("train.log", total_steps=90, world_size=8, last_step=70)
    state = source("trainer_state.json", Authority.SAVED, total_steps=100, last_step=50)
    for sources in ([log, state], [state, log]):
        merged = merge(sources)
        assert [merged[name].number for name in ("total_steps", "world_size", "last_step")] == [100, 8, 70]
        assert merged.log.path == "train.log"
    assert state["last_step"].number == 50


def test_an_error_that_two_ranks_print_is_one_crash():
    merged = merge([source("0.log", errors=["KeyError"]), source("1.log", errors=["KeyError", "timeout"])])
    assert [crash.message for crash in merged.crashes] == ["KeyError", "timeout"]
