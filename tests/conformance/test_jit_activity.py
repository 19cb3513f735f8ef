import numpy as np
import pytest

import workbench as wb

pytestmark = [pytest.mark.conformance, pytest.mark.filterwarnings("error")]


def test_j1_clustering_and_compilation_activity():
    with wb.Graph() as g, wb.device("/job:localhost/replica:0/task:0/device:CPU:0"):
        a = wb.placeholder("float32", name="A")
        for i in range(5):
            product = wb.op("MatMul", a, a, name=f"matmul_{i}")
            a = wb.op("Add", product, product, name=f"add_{i}")
    session, heard = wb.Session(g, jit=True), []
    with wb.add_activity_listener(heard.append):
        assert np.all(session.run("add_4:0", {"A": [[0, 5], [10, 15]]}) == np.inf)
        for _ in range(3):
            session.run("add_4:0", {"A": np.arange(9).reshape(3, 3)})

    clustering, first, second = heard
    assert (clustering.global_jit_level, clustering.cpu_global_jit_enabled) == ("ON_2", True)
    summary = clustering.summary
    assert (summary.clustered_node_count, summary.unclustered_node_count) == (14, 4)
    (cluster,) = summary.clusters
    assert (cluster.name, cluster.size) == ("cluster_0", 14)
    assert [*cluster.op_histogram.items()] == [("Add", 1), ("Const", 4), ("MatMul", 5), ("Mul", 4)]
    assert [*summary.unclustered_op_histogram.items()] == [("NoOp", 2), ("_Arg", 1), ("_Retval", 1)]

    assert (first.cluster_name, first.compile_count) == ("cluster_0", 1)
    assert first.cumulative_compile_time_us == first.compile_time_us > 0
    assert (second.compile_count, second.reason) == (2, "A changed from (2, 2) to (3, 3)")
    assert second.cumulative_compile_time_us == first.compile_time_us + second.compile_time_us
    assert not second.used_persistent_cache
