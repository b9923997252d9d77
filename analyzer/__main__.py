"""The process: its start and its end, which are most of a typical run's time."""

import gc
import os
import sys

# Nearly all that is made lives to the end, so collecting at Python's usual pace only costs time.
_ALLOCATIONS_BETWEEN_COLLECTIONS = 200_000


def main() -> None:
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
    from analyzer.cli import run

    status = run(sys.argv[1:])
    # The report is written and flushed, and taking each module apart would add a tenth to the run.
    os._exit(status)


if __name__ == "__main__":
    main()
