"""`python -m tests.support.leaks` counts what a few rounds of each endurance workload leave behind.

It needs a process of its own, in which nothing else makes objects, threads or files.
"""

import gc
import json

from benchmarks import endurance
from workbench.api import warm
from workbench.distributed import sessions
from workbench.passes.lowering import KnownClusters
from workbench.runtime import executor
from workbench.trace import tracer


def references():
    """These also grow when a list or a dict gains things that the collector does not track."""
    found = [each for each in gc.get_objects() if type(each) is not endurance.Usage]
    return len(gc.get_referents(*found))


def our_objects():
    """For a server, whose pool of threads grows whenever two calls happen to overlap."""
    kinds = [type(found) for found in gc.get_objects()]
    return sum(str(kind.__module__).startswith("workbench.") for kind in kinds)


def growth(name, workload):
    if "different" in name:
        rounds = 2 * endurance.KINDS_OF_STEP
    else:
        rounds = endurance.STEPS_BETWEEN_EDITS * 2 if workload.keeps_a_session else 2
    size = our_objects if "remote" in name else references
    grown = endurance.growth(workload, rounds, rounds, size)
    gc.freeze()  # so that later collections are quick
    return grown


if __name__ == "__main__":
    # Caches and caps are made small, so that a few rounds fill them.
    tracer.MAX_SPANS, sessions._MAX_REMEMBERED = 1000, 1
    executor.MAX_PLANS = warm.MAX_PLANS = KnownClusters.LIMIT = 4
    endurance.KINDS_OF_STEP, endurance.STEPS_BETWEEN_EDITS = 12, 30
    print(json.dumps({name: growth(name, work) for name, work in endurance.WORKLOADS.items()}))
