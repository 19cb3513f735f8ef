"""Try some mutants, under a cap on this process's memory and on the time that each may take.

Each fault's traceback goes to stderr. For each mutant, stdout gets a line that starts with its
seed, which is written beforehand in case it ends the process.
"""

import argparse
import faulthandler
import importlib
import io
import random
import resource
import sys
import tempfile
import traceback
import warnings
from contextlib import redirect_stderr
from pathlib import Path

from tests.damage.trial import Trial
from workbench.errors import PlacementWarning

MEMORY_BYTES = 3 * 2**30
"""Of address space, of which the libraries and the threads' stacks take about a third."""
SECONDS_EACH = 60


def main():
    parser = argparse.ArgumentParser("python -m tests.damage", description=__doc__)
    parser.add_argument("subject", help="a module of tests/damage, such as graph_files")
    parser.add_argument("seed", type=int)
    parser.add_argument("--count", type=int, default=1, help="of seeds, from that one on")
    parser.add_argument("--corpus", type=Path, help="real files to damage too")
    parser.add_argument("--keep", type=Path, help="a folder in which the mutant is left")
    options = parser.parse_args()
    subject = importlib.import_module(f"tests.damage.{options.subject}")
    if sys.platform == "linux":  # macOS does not enforce it
        resource.setrlimit(resource.RLIMIT_AS, (MEMORY_BYTES, MEMORY_BYTES))
    faulthandler.enable()
    warnings.simplefilter("error")
    warnings.filterwarnings("ignore", category=PlacementWarning)
    warnings.filterwarnings("ignore", "(?s).* was taken for names|The trace is saved without")
    with tempfile.TemporaryDirectory() as scratch:
        for seed in range(options.seed, options.seed + options.count):
            print(seed, end="\t", flush=True)
            faulthandler.dump_traceback_later(SECONDS_EACH, exit=True)
            trial = Trial(random.Random(seed), options.keep or Path(scratch), options.corpus)
            with redirect_stderr(io.StringIO()) as complaints:  # other threads' too, and the log
                try:
                    subject.attempt(trial)
                except Exception:
                    traceback.print_exc()
            if complaints.getvalue():
                print(f"Seed {seed}:\n{complaints.getvalue()}", file=sys.stderr)
            print("fault" if complaints.getvalue() else "fine", *sorted(trial.passed), sep="\t")


if __name__ == "__main__":
    main()
