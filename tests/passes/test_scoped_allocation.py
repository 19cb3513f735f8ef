import numpy as np
import pytest

import workbench as wb
from tests.support.arrays import assert_same, sample


def all_reduces(devices, shapes, rng, produce=np.tanh):
    feeds, sums, expected = {}, [], []
    with wb.Graph() as g:
        x = wb.placeholder("float32", ())
        for shape in shapes:
            values, parts = [sample(rng, "float32", shape) for _ in devices], []
            for device, value in zip(devices, values, strict=True):
                with wb.device(device):
                    parts.append(produce(wb.variable(value) * x))
            sums += wb.all_reduce(parts)
            expected += [sum(produce(value * 2) for value in values)] * len(devices)
    feeds[x] = 2
    return g, sums, feeds, expected


@pytest.mark.parametrize("jit", [False, True])
def test_a_hundred_all_reduces_become_one(jit, other, rng):
    shapes = [(1 + i % 7, 3) for i in range(99)] + [()]
    g, sums, feeds, expected = all_reduces(["cpu:0", other.device], shapes, rng, lambda x: x + 1)
    counts = []
    for scoped in (False, True):
        session = other.session(g, scoped_allocator=scoped, jit=jit)
        for actual, wanted in zip(session.run(sums, feeds), expected, strict=True):
            assert_same(actual, wanted)
        spans = session.trace([], feeds, targets=sums).spans
        copies = sum(span.kind == "copy" for span in spans)
        counts.append((copies, sum(s.op == "AddN" for s in spans if s.kind == "op")))
    assert counts[1] == (3, 2)  # the feed, and one buffer each way
    assert counts[0][0] == 201
    stage = session.explain(sums, feeds).stages["scoped allocator"]
    assert {node.op for node in stage if "_scoped_allocator" in node.attrs} == {"AddV2"}


@pytest.mark.parametrize("wanted", [slice(None), slice(1, None, 3)])
def test_three_devices_get_the_same_bits(wanted, rng):
    g, sums, feeds, expected = all_reduces(["cpu:0", "cpu:1", "gpu:0"], [(5,), (2, 3), (40,)], rng)
    results = wb.Session(g, cpus=2, emulate=True, scoped_allocator=True).run(sums[wanted], feeds)
    plain = wb.Session(g, cpus=2, emulate=True).run(sums[wanted], feeds)
    for actual, same, close in zip(results, plain, expected[wanted], strict=True):
        assert np.array_equal(actual, same)
        assert_same(actual, close)


@pytest.mark.parametrize("devices", [["cpu:0"], ["cpu:1", "cpu:1"], ["cpu:0", "cpu:1", "cpu:0"]])
def test_ranks_that_share_a_device(devices, rng):
    g, sums, feeds, expected = all_reduces(devices, [(5,), (2,)], rng)
    results = wb.Session(g, cpus=2, scoped_allocator=True).run(sums, feeds)
    for actual, wanted in zip(results, expected, strict=True):
        assert_same(actual, wanted)


def test_unary_ops_are_grouped_and_values_that_others_need_are_kept(target):
    with target.graph() as g:
        x = wb.placeholder("float32", (3,))
        a, b = x + 1, x[:2] * 3
        fetches = [abs(a), abs(b), abs(x), a, abs(abs(b) - 9)]
    session, feeds = target.session(g, scoped_allocator=True), {x: [-2, -1, 1]}
    expected = [[1, 0, 2], [6, 3], [2, 1, 1], [-1, 0, 2], [3, 6]]
    assert [result.tolist() for result in session.run(fetches, feeds)] == expected
    (buffer,) = session.explain(fetches, feeds).scoped_buffers
    assert [(f.offset, f.nbytes) for _, f in buffer.fields] == [(0, 12), (64, 8), (128, 12)]
