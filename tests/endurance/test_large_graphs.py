"""Work on wide graphs grows with their size. It is counted in lines run, which no load disturbs."""

import sys

import numpy as np
import pytest

import workbench as wb
from workbench.passes.cluster import MAX_FUSED_INPUTS


def wide(width):
    with wb.Graph():
        x = wb.placeholder("float32", (2,), name="x")
        with wb.device("cpu:1"):
            terms = [x * (2 + index) for index in range(width)]
        return wb.op("AddN", *map(np.tanh, terms), name="y")


def scoped_plan(y):
    wb.Session(y.graph, cpus=2, gpus=0, scoped_allocator=True).make_callable(y, ["x"])


def lines_run(work, y):
    lines, usual = 0, sys.gettrace()

    def count(*_):
        nonlocal lines
        lines += 1
        return count

    sys.settrace(count)
    try:
        work(y)
    finally:
        sys.settrace(usual)
    return lines


@pytest.mark.parametrize("work", [scoped_plan, lambda y: y.graph.to_python()])
def test_three_times_the_width_is_three_times_the_work(work):
    work(wide(3))
    assert lines_run(work, wide(300)) < 3.1 * lines_run(work, wide(100))


def test_a_node_with_very_many_inputs_is_not_compiled():
    y = wide(MAX_FUSED_INPUTS + 1)
    session = wb.Session(y.graph, cpus=2, gpus=0, jit=True)
    assert "over 256 inputs" in session.explain(y, ["x"]).unclustered["y"]
