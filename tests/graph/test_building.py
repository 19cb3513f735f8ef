import copy
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import workbench as wb
from workbench import errors
from workbench.ir import device_names
from workbench.ir.device_names import parse_device


def test_a_node_has_tensorflows_fields():
    with wb.Graph() as g:
        a, first = wb.constant([[1.0]], name="a"), wb.op("NoOp", name="first")
        with wb.name_scope("layer"), wb.device("gpu:1"), wb.control_dependencies([first]):
            y = wb.matmul(a, a, name="y")
    node = g["layer/y"]
    assert (y.name, node.op, node.device) == ("layer/y:0", "MatMul", "/device:GPU:1")
    assert node.inputs == ("a", "a", "^first")
    flags = dict.fromkeys(["transpose_a", "transpose_b", "grad_a", "grad_b"], False)
    assert node.attrs == {"T": np.float64, **flags}
    assert node.source[0] == __file__


def test_names_are_made_unique_and_a_graph_can_be_entered_again():
    g = wb.Graph()
    for name in ("x", "x_1", "x"):
        with g:
            wb.constant(1, name=name)
    assert [node.name for node in g] == ["x", "x_1", "x_2"]


def test_there_is_no_default_graph_but_tensors_know_theirs():
    with pytest.raises(errors.FailedPreconditionError, match=r"wb\.Graph"):
        wb.constant(1)
    with wb.Graph() as g:
        x = wb.constant(1)
    assert (-x).graph is g
    with wb.Graph(), pytest.raises(errors.InvalidArgumentError, match="another graph"):
        wb.identity(x)


@pytest.mark.parametrize(
    ("build", "words"),
    [
        (lambda x: wb.matmul(x, x), r"\(2, 3\) by 'x' \(2, 3\): 3 and 2 differ. Did you mean x.T"),
        (lambda x: x + np.ones(2), "3 and 2 differ"),
        (lambda x: wb.op("AddV2", x, np.ones(3)), "float32 and .* is float64"),
        (lambda x: wb.op("Sqrt", x.astype("int32").sum().graph.tensor("i")), "does not work on"),
        (lambda x: wb.op("Neg", x, x), "given 2 inputs"),
        (lambda x: wb.op("Neg", x, colour=1), "no attr 'colour'"),
        (lambda x: wb.op("Cast", x), "needs the attr 'DstT'"),
        (lambda x: x.reshape(4), "6 elements"),
        (lambda x: x.sum(axis=2), "no axis 2"),
        (lambda x: x[5], "index 5"),
        (lambda x: x[::0], "zero"),
        (lambda x: np.concatenate([x, x[0]]), "ranks differ"),
        (lambda x: wb.assign(x, x), "only write to a variable"),
        (lambda x: wb.constant(1.5, "int32"), "cannot hold"),
        (lambda x: wb.constant(300, "int8"), "-128 to 127"),
        (lambda x: wb.constant("text"), "must hold numbers"),
        (lambda x: wb.constant([[1], [1, 2]]), "not an array"),
        (lambda x: wb.constant(1, name="a:b"), "cannot be a name"),
        (lambda x: wb.placeholder("float32", (2.5,)), "not a shape"),
        (lambda x: wb.placeholder("flot"), "not a dtype"),
        (lambda x: bool(x > 0), "no value until"),
        (lambda x: np.asarray(x), "no value until"),
    ],
)
def test_a_mistake_fails_on_its_own_line(build, words):
    with wb.Graph():
        wb.constant(1, name="i")
        x = wb.placeholder("float32", (2, 3), name="x")
        with pytest.raises(errors.InvalidArgumentError, match=words):
            build(x)


def test_a_failed_call_leaves_no_nodes_behind():
    with wb.Graph() as g:
        x = wb.placeholder("int32", (3,))
        with pytest.raises(errors.InvalidArgumentError):
            x + np.ones(2)  # would have needed a Cast and a Const
    assert len(g) == 1


def test_unknown_names_get_a_suggestion():
    with wb.Graph() as g:
        x = wb.constant(1, name="weights")
        with pytest.raises(errors.NotFoundError, match="'MatMul'"):
            wb.op("matmul", x, x)
    with pytest.raises(errors.NotFoundError, match="'weights'"):
        g["weight"]


@pytest.mark.parametrize(
    "call",
    [
        np.fft.fft,
        lambda x: np.add.reduceat(x, [0]),
        lambda x: x.tolist(),
        lambda x: x.sum(where=True),
    ],
)
def test_what_numpy_has_and_tensors_lack_is_refused(call):
    with wb.Graph(), pytest.raises(errors.UnimplementedError):
        call(wb.placeholder("float32", (3,)))


def test_augmented_assignment_makes_new_nodes():
    with wb.Graph() as g:
        x = t = wb.placeholder("float32", (2,))
        t += np.ones(2)
        v = wb.variable([1.0])
        with pytest.raises(errors.InvalidArgumentError, match=r"wb\.assign"):
            v += 1
    old, new = wb.Session(g).run([x, t], {x: [1, 2]})
    assert (old.tolist(), new.tolist(), new.dtype) == ([1, 2], [2, 3], np.float32)


def test_a_constant_copies_its_value():
    value = np.ones(2)
    with wb.Graph() as g:
        c = wb.constant(value)
    value[0] = 7
    assert wb.Session(g).run(c).tolist() == [1, 1]


@pytest.mark.parametrize(
    ("typed", "stored"),
    [
        ("/cpu:0", "/device:CPU:0"),
        ("GPU", "/device:GPU:*"),
        ("cuda:1", "/device:GPU:1"),
        ("/job:worker/task:*/device:gpu:0", "/job:worker/device:GPU:0"),
        ("/job:a/replica:0/task:2", "/job:a/replica:0/task:2"),
    ],
)
def test_device_names(typed, stored):
    assert str(parse_device(typed)) == stored


@pytest.mark.parametrize("name", ["gpu0", "/gpu:x", "/gpu:-1", "/cpu:0/gpu:0", "tpu", "/task:"])
def test_bad_device_names(name):
    with pytest.raises(errors.InvalidArgumentError, match="not a device name"), wb.device(name):
        pass


def test_the_short_name_of_a_registered_type_is_a_request():
    wb.register_device("NPU")(lambda node, kernel, *inputs: kernel(*inputs)).remove()
    npu = device_names.DeviceInfo("/job:worker/replica:0/task:1/device:NPU:0")
    with wb.Graph(), wb.device(npu.short_name):
        assert wb.constant(1).node.device == "/task:1/device:NPU:0"
    with pytest.raises(errors.InvalidArgumentError, match="not a device name"), wb.device("NUP:0"):
        pass


def test_device_blocks_nest():
    with wb.Graph(), wb.device("/job:localhost/gpu:1"):
        with wb.device("cpu"):
            assert wb.constant(1).node.device == "/job:localhost/device:CPU:*"
        with wb.device(None):
            assert wb.constant(1).node.device == ""


def test_remove_keeps_the_graph_whole_and_watchers_hear_of_each_change():
    with wb.Graph() as g:
        v = wb.variable(1, name="v")
    heard = []
    stop = g.watch(lambda: heard.append(len(g)))
    y = -v
    with pytest.raises(errors.FailedPreconditionError, match="Neg"):
        g.remove("v")
    g.place(y, "gpu")
    g.remove(y, "v")
    stop()
    with g:
        wb.constant(1)
    assert heard == [4, 4, 0]


def test_threads_can_build_one_graph():
    with wb.Graph() as g:
        x = wb.constant(1.0)
    with ThreadPoolExecutor(8) as pool:
        sums = list(pool.map(lambda i: x + i, range(400)))
    assert wb.Session(g).run(sums) == [1.0 + i for i in range(400)]


def test_importing_loads_nothing_heavy():
    heavy = "{'scipy', 'plotly', 'IPython', 'ipywidgets', 'llvmlite', 'cupy'}"
    code = f"import sys, workbench; print({heavy} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "set()"


def test_a_node_given_for_a_tensor_says_how_to_get_its_output():
    with wb.Graph() as g:
        wb.variable(1.0, name="v")
        with pytest.raises(wb.errors.InvalidArgumentError, match=r"graph.tensor\('v'\)"):
            wb.op("Assign", g["v"], 2.0)
        assert wb.Session(g).run(wb.op("Assign", g.tensor("v"), 2.0)) == 2


@pytest.mark.parametrize("copier", [copy.copy, copy.deepcopy])
def test_a_copy_of_a_graph_is_edited_apart_from_it(copier):
    with wb.Graph() as g:
        y = wb.identity(wb.variable(2, name="v") * 3, name="y")
    names, twin = [node.name for node in g], copier(g)
    twin.place("y", "cpu:0")
    more = twin.tensor("y") + 1
    twin.rename("v", "w")
    assert [node.name for node in g] == names and not g["y"].device
    assert (wb.Session(g).run(y), wb.Session(twin).run(more)) == (6, 7)


def test_pickling_names_the_way_to_store_a_graph():
    with wb.Graph() as g:
        y = wb.constant(1)
    for thing in (g, y, wb.Session(g)):
        with pytest.raises(errors.UnimplementedError, match="load_graph"):
            pickle.dumps(thing)
