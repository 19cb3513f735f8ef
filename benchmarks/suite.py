"""The contests that the tables have rows for, each made with fresh data."""

from collections.abc import Callable
from functools import partial

from benchmarks.contenders import Contest
from benchmarks.training import Training
from benchmarks.workloads import OTHER_WORKLOADS, WORKLOADS

Contests = dict[str, Callable[[], Contest]]

MAIN: Contests = {name: partial(Contest, workload) for name, workload in WORKLOADS.items()}
MAIN["train"] = Training
OTHERS: Contests = {name: partial(Contest, workload) for name, workload in OTHER_WORKLOADS.items()}
