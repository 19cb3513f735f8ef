"""Code for vector widths and instruction sets that this machine may lack, and after a fork."""

import subprocess
import sys

import llvmlite.binding as llvm
import numpy as np
import pytest

import workbench as wb
from tests.support.random_graphs import assert_agree, outcome, random_graph
from workbench.jit.llvm import executable, machine


@pytest.mark.parametrize("vector_bytes", [16, 64])
@pytest.mark.parametrize("seed", range(12))
def test_other_vector_widths_give_the_same_results(seed, vector_bytes, monkeypatch):
    monkeypatch.setattr(executable, "vector_bytes", lambda: vector_bytes)
    case = random_graph(seed, sizes=(3, 17, 70, 129))
    assert_agree(case, outcome(case, jit=True), outcome(case, optimize=False))


@pytest.mark.parametrize(
    ("triple", "cpu", "vector_bytes", "instruction"),
    [
        ("aarch64-unknown-linux-gnu", "neoverse-n1", 16, "fmla"),
        ("x86_64-unknown-linux-gnu", "skylake-avx512", 64, "zmm"),
    ],
)
def test_the_code_compiles_for_other_cpus(triple, cpu, vector_bytes, instruction, monkeypatch):
    monkeypatch.setattr(machine, "vector_bytes", lambda: vector_bytes)
    with wb.Graph() as g:
        x = wb.placeholder("float32", (512, 1024))
        e = np.exp(x - x.max(1, keepdims=True)) * np.sin(np.log(x.astype("float64")))
        y = (e / e.sum(1, keepdims=True)).astype("int32") // 3
    (code,) = wb.Session(g, jit=True, threads=2).explain(y, [x]).clusters
    llvm.initialize_all_targets()
    llvm.initialize_all_asmprinters()
    target = llvm.Target.from_triple(triple).create_target_machine(cpu)
    assert instruction in target.emit_assembly(llvm.parse_assembly(code.llvm))
    assert "parallel_for" in target.emit_assembly(
        llvm.parse_assembly(machine.POOL_SOURCE.read_text())
    )


@pytest.mark.skipif(sys.platform != "linux", reason="needs fork")
def test_a_forked_child_works_without_the_helper_threads_and_both_exit():
    script = """
import os, numpy as np, workbench as wb
with wb.Graph() as g:
    x = wb.placeholder("float32")
    step = wb.Session(g, jit=True, threads=3).make_callable(np.exp(-x * x).sum(), [x])
before = step(np.zeros(2**20))
if os.fork():
    print(before, os.wait()[1])
else:
    assert step(np.zeros(2**20)) == before
"""
    output = subprocess.check_output([sys.executable, "-W", "ignore", "-c", script], timeout=120)
    assert [float(word) for word in output.split()] == [2**20, 0]
