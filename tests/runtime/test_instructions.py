"""A plan's instructions: what the interpreter and the generated code both do, and what they say."""

import gc
import os
import weakref

import numpy as np
import pytest

import workbench as wb
from tests.support.random_graphs import assert_agree, outcome, random_graph
from workbench import errors
from workbench.runtime.executor import LocalExecutor
from workbench.runtime.plan import Plan

SEEDS = int(os.environ.get("WORKBENCH_SEEDS", 40))


def interpret_every_plan(monkeypatch):
    def make_plan(self, nodes, lowering, interpreted=False):
        return Plan(nodes, lowering, self.resources, interpreted=True)

    monkeypatch.setattr(LocalExecutor, "make_plan", make_plan)
    monkeypatch.setattr(LocalExecutor, "keep_warm", lambda *_: None)


@pytest.mark.parametrize("seed", range(SEEDS))
def test_generated_code_does_exactly_what_the_interpreter_does(seed, monkeypatch):
    devices = (None, None, "cpu:1", "gpu:0", "gpu:1") if seed % 3 else (None,)
    case = random_graph(seed, devices=devices, sizes=(3, 40))
    options = {"cpus": 2, "gpus": 2, "emulate": True}
    options |= {"jit": seed % 4 == 1, "scoped_allocator": seed % 2 == 0}
    generated = outcome(case, **options)
    interpret_every_plan(monkeypatch)
    exact = case._replace(exact=[True] * len(case.exact))
    assert_agree(exact, outcome(case, **options), generated)


@pytest.mark.parametrize("device", ["cpu:0", "gpu:0"])
def test_an_interpreted_step_names_the_node_that_failed_and_is_undone(device, monkeypatch):
    interpret_every_plan(monkeypatch)
    with wb.Graph() as g, wb.device(device):
        v, x = wb.variable(1, name="v"), wb.placeholder("int32", name="x")
        with wb.control_dependencies([wb.assign(v, v + 1)]):
            y = wb.op("AddV2", x, [1, 2, 3], name="y")
    session = wb.Session(g, emulate=True)
    assert session.run(y, {x: 1}).tolist() == [2, 3, 4]
    with pytest.raises(errors.InvalidArgumentError, match=r"(?s)AddV2 'y' failed.*int32 \(2,\)"):
        session.run(y, {x: [1, 2]})
    assert session.run(v) == 2


def test_the_listing_says_which_way_each_copy_goes():
    with wb.Graph() as g:
        value = x = wb.placeholder("float32", (2,), name="x")
        for name, device in zip("abcd", ["cpu:1", "gpu:0", "gpu:1", "cpu:0"], strict=True):
            with wb.device(device):
                value = wb.op("Exp", value, name=name)
    session = wb.Session(g, cpus=2, gpus=2, emulate=True)
    lines = [line.split() for line in session.explain(value, [x]).instructions.splitlines()]
    ways = {words[1]: " ".join(words[-3:]) for words in lines if words[0] == "receive"}
    spans = session.trace(value, {x: np.zeros(2, "float32")}).spans
    assert ways == {s.name.removesuffix(":0"): s.direction for s in spans if s.kind == "copy"}
    assert [ways[name] for name in "xabc"] == [
        "host to host",
        "host to device",
        "device to device",
        "device to host",
    ]


def test_a_session_that_has_run_is_collected_at_once():
    with wb.Graph() as g:
        y = wb.placeholder("int32", name="x") + 1
    session = wb.Session(g)
    assert [session.run(y, {"x": n}) for n in range(3)] == [1, 2, 3]
    alive = weakref.ref(session)
    del session
    assert alive() is None


def test_a_step_that_succeeds_gives_its_result_whatever_is_edited_meanwhile(monkeypatch):
    with wb.Graph() as g:
        wb.op("AssignAdd", wb.variable(0), 1, name="count")
    session = wb.Session(g)
    execute = session.executor.execute

    def execute_and_remove(*arguments):
        results = execute(*arguments)
        g.remove("count")
        return results

    monkeypatch.setattr(session.executor, "execute", execute_and_remove)
    assert session.run("count") == 1
    with pytest.raises(errors.NotFoundError):
        session.run("count")


def test_a_refused_step_keeps_nothing_of_another_graph():
    with wb.Graph() as other:
        stray = wb.constant(1)
    session, alive = wb.Session(wb.Graph()), weakref.ref(other)
    with pytest.raises(errors.InvalidArgumentError, match="another graph"):
        session.run(stray)
    del other, stray
    gc.collect()
    assert alive() is None
