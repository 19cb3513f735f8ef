"""An unmodified `tf.compat.v1.Session` against `workbench serve --tasks 2`.

Where there is a result to compare, the oracle is TensorFlow's session in this process.
"""

import json
import re
import signal

import numpy as np
import pytest

from tests.support.serve_command import ROOT, assert_stops_cleanly, serving
from tests.support.tensorflow_oracle import tensorflow
from workbench.distributed.tensorflow_messages import foreign_ops

pytestmark = pytest.mark.xdist_group("tensorflow client")
TASKS = [f"/job:worker/replica:0/task:{task}" for task in (0, 1)]


@pytest.fixture(scope="module")
def served():
    tensorflow()
    with serving("--tasks=2", "--gpus=1", "--emulate") as process:
        yield process.target
        assert_stops_cleanly(process, signal.SIGTERM)


@pytest.fixture
def tf():
    v1 = tensorflow().compat.v1
    with v1.Graph().as_default():
        yield v1


def test_the_eigenproblem_and_an_extension(tf, served, rng):
    x = tf.placeholder(tf.float32, (2, 1))
    with tf.device(TASKS[1]):
        y = tf.constant([[3.0, 2.0], [-1.0, 0.0]]) @ x
    with tf.Session(served) as session:
        vector = session.run(y, {x: rng.random((2, 1))})
        unit = y / tf.norm(y)  # these nodes go by ExtendSession
        eigenvalue = tf.reduce_sum(x * y)
        for _ in range(50):
            vector = session.run(unit, {x: vector})
        assert session.run(eigenvalue, {x: vector}) == pytest.approx(2, abs=1e-4)


def train(tf, target, devices, resources):
    """The losses of 30 steps, and the variables after them."""
    rng = np.random.default_rng(0)
    inputs = rng.normal(size=(32, 4)).astype("float32")
    with tf.Graph().as_default():
        x, labels = tf.placeholder(tf.float32, (None, 4)), tf.placeholder(tf.int32, (None,))
        feeds = {x: inputs, labels: (inputs[:, 0] * inputs[:, 1] > 0).astype("int32")}
        with tf.device(devices[0]):
            w, b, v = (
                tf.Variable(rng.normal(size=shape).astype("float32"), use_resource=resources)
                for shape in [(4, 8), (8,), (8, 2)]
            )
            steps = tf.Variable(0, trainable=False, use_resource=resources)
        with tf.device(devices[1]):
            loss = tf.losses.sparse_softmax_cross_entropy(labels, tf.nn.relu(x @ w + b) @ v)
            update = tf.train.GradientDescentOptimizer(0.1).minimize(loss, steps)
        tf.train.Saver()  # ops that we lack, in a graph that is sent whole
        with tf.Session(target, config=tf.ConfigProto(isolate_session_state=True)) as session:
            session.run(tf.global_variables_initializer())
            losses = []
            for _ in range(30):
                session.run(update, feeds)
                losses.append(session.run(loss, feeds))
            return losses, *session.run([w, b, v, steps])


@pytest.mark.parametrize("resources", [True, False], ids=["resource", "reference"])
def test_training_matches_tensorflow(tf, served, resources):
    """The variables are on one task, as on a parameter server, and the model on the other."""
    ours, theirs = train(tf, served, TASKS, resources), train(tf, "", ["", ""], resources)
    assert ours[0][-1] < ours[0][0] / 2 and ours[-1] == 30
    for result, expected in zip(ours, theirs, strict=True):
        np.testing.assert_allclose(result, expected, rtol=1e-4, atol=1e-5)


def test_the_manuals_example(served):
    (block,) = re.findall(r"```py\n(.*?)```", (ROOT / "docs/clusters.md").read_text(), re.DOTALL)
    assert "grpc://127.0.0.1:2222" in block
    exec(block.replace("grpc://127.0.0.1:2222", served), {})


@pytest.mark.parametrize("counts", [None, {"CPU": 1, "GPU": 0}])
def test_list_devices(tf, served, counts):
    """The server's GPUs are there unless the user says otherwise, whatever the client has."""
    with tf.Session(served, config=counts and tf.ConfigProto(device_count=counts)) as session:
        devices = session.list_devices()
    kinds = ["CPU"] if counts else ["CPU", "GPU"]
    assert [(d.name, d.device_type) for d in devices] == [
        (f"{task}/device:{kind}:0", kind) for task in TASKS for kind in kinds
    ]


def test_a_partial_run(tf, served):
    a, b, c = (tf.placeholder(tf.float32, ()) for _ in range(3))
    with tf.device(TASKS[1]):
        first = a + b
    second = first * c
    with tf.Session(served) as session:
        handle = session.partial_run_setup([first, second], [a, b, c])
        assert session.partial_run(handle, first, {a: 1, b: 2}) == 3
        assert session.partial_run(handle, second, {c: 4}) == 12


def test_a_callable(tf, served):
    from tensorflow.core.protobuf.config_pb2 import CallableOptions

    x = tf.placeholder(tf.float32, ())
    options = CallableOptions(feed=[x.name], fetch=[(x * 2).name])
    with tf.Session(served) as session:
        double = session._make_callable_from_options(options)
        assert [double(np.array(n, "float32")) for n in (1, 5)] == [[2], [10]]


def test_variables_are_shared_until_a_reset(tf, served):
    with tf.device(TASKS[1]):
        v = tf.Variable(3.0, name="shared")
    with tf.Session(served) as first:
        first.run(v.initializer)
    second = tf.Session(served)
    assert second.run(v) == 3
    tf.Session.reset(served)
    for call in (lambda: second.run(v), second.close):
        with pytest.raises(tf.errors.AbortedError):
            call()
    with tf.Session(served) as third, pytest.raises(tf.errors.FailedPreconditionError):
        third.run(v)


def test_a_full_trace_renders_in_the_timeline_tool(tf, served):
    from tensorflow.python.client.timeline import Timeline

    x = tf.placeholder(tf.float32, (8, 8), "x")
    y = tf.matmul(x, x, name="y")
    with tf.device(TASKS[1]):
        z = tf.tanh(y, name="z")
    with tf.device(f"{TASKS[1]}/gpu:0"):
        last = tf.exp(z, name="last")
    metadata = tf.RunMetadata()
    options = tf.RunOptions(trace_level=tf.RunOptions.FULL_TRACE, output_partition_graphs=True)
    with tf.Session(served) as session:
        session.run(last, {x: np.eye(8)}, options, metadata)
    rendered = Timeline(metadata.step_stats).generate_chrome_trace_format(show_memory=True)
    events = json.loads(rendered)["traceEvents"]
    rows = {e["pid"]: e["args"]["name"] for e in events if e["name"] == "process_name"}
    bars = {e["name"]: e for e in events if e["ph"] == "X"}
    for op, name, task in [("MatMul", "y", TASKS[0]), ("Tanh", "z", TASKS[1])]:
        assert bars[op]["args"]["name"] == name
        assert rows[bars[op]["pid"]] == f"{task}/device:CPU:0 Compute"
    assert rows[bars["Exp"]["pid"]] == f"{TASKS[1]}/device:GPU:0/stream:0 (emulated) Compute"
    assert {"RecvTensor", "MEMCPYHtoD", "MEMCPYDtoH"} <= bars.keys()
    assert len(metadata.partition_graphs) == 3


def test_an_error_points_at_the_op(tf, served):
    x = tf.placeholder(tf.float32)
    with tf.device(TASKS[1]):
        y = tf.reshape(x, [5], name="y")
    called = tf.py_func(pytest.fail, [], tf.float32)
    with tf.Session(served) as session:
        with pytest.raises(tf.errors.InvalidArgumentError) as caught:
            session.run(y, {x: [1, 2]})
        assert caught.value.op is y.op
        with pytest.raises(tf.errors.UnimplementedError, match="PyFunc"):
            session.run(called)


def test_every_dtype_arrives_and_returns(tf, served):
    names = "bool int8 uint8 int16 uint16 int32 uint32 int64 uint64 float16 float32 float64"
    feeds = {
        tf.placeholder(name): np.arange(1, np.prod(shape) + 1).reshape(shape).astype(name)
        for name in (*names.split(), "complex64", "complex128")
        for shape in [(), (0, 3), (2, 3)]
    }
    with tf.device(TASKS[1]):
        copies = [tf.identity(x) for x in feeds]
    with tf.Session(served) as session:
        for result, value in zip(session.run(copies, feeds), feeds.values(), strict=True):
            np.testing.assert_array_equal(result, value, strict=True)


def test_the_list_of_ops_has_all_of_tensorflows(tf):
    assert {name for name in dir(tf.raw_ops) if name[0].isupper()} <= foreign_ops()
