"""`python -m benchmarks [SUITE ...]` prints the tables of docs/performance.md."""

import argparse
import os
import platform
from importlib.metadata import version

from benchmarks import (
    all_reduce,
    endurance,
    jit,
    lessons,
    placement,
    prediction,
    remote,
    scaling,
    startup,
    steps,
    views,
)

SUITES = {
    "steps": steps.steps,
    "tracing": steps.tracing,
    "jit": jit.steps,
    "jit-others": jit.other_steps,
    "first-step": jit.first_steps,
    "all-reduce": all_reduce.all_reduce,
    "remote": remote.steps,
    "remote-load": remote.load,
    "prediction": prediction.prediction_error,
    "prediction-time": prediction.prediction_time,
    "placement": placement.suggestions,
    "building": startup.building,
    "scaling": scaling.scaling,
    "scaling-more": scaling.more,
    "endurance": endurance.endurance,
    "imports": startup.imports,
    "views": views.views,
    "lessons": lessons.lessons,
}

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("suites", nargs="*", help=f"any of {', '.join(SUITES)} (default: all)")
chosen = parser.parse_args().suites or list(SUITES)
if unknown := set(chosen) - set(SUITES):
    parser.error(f"no such suite: {', '.join(sorted(unknown))}")

os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
packages = ", ".join(f"{name} {version(name)}" for name in ("numpy", "tensorflow", "jax"))
print(
    f"{os.cpu_count()} {platform.machine()} cores, Python {platform.python_version()}, {packages}"
)
for suite in chosen:
    SUITES[suite]()
