from pytest import approx


def claim_the_arithmetic_and_the_bytes(plain, fused, batch):
    def series(trace):
        return [op for op in trace.roofline().points if op.nodes[-1].startswith("series")]

    (product,) = (op for op in plain.roofline().points if op.name == "product")
    assert product.flops == 256 * batch.size
    assert product.intensity == approx(50, rel=0.05)
    for trace, kernels, trips in [(plain, 8, 19), (fused, 1, 2)]:
        assert len(series(trace)) == kernels
        assert sum(op.flops for op in series(trace)) == 8 * batch.size
        assert sum(op.nbytes for op in series(trace)) / batch.nbytes == approx(trips, abs=0.01)
    assert {round(1 / op.intensity) for op in series(plain)} == {8, 12}


def claim_the_loops_hold_the_sizes_and_one_number_for_each_op(cluster):
    assert "4096" in cluster.loops
    assert sum(line.strip().startswith("v") for line in cluster.loops.splitlines()) == 8


def claim_the_compilations(varied, compilations):
    assert [span.step for span in varied.spans if span.kind == "compile"] == [0, 1, 4]
    assert compilations == 3
