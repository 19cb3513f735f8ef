"""A saved graph, as TensorFlow and as we read it back."""

from contextlib import contextmanager

import numpy as np
from google.protobuf import text_format

import workbench as wb
from tests.support.tensorflow_oracle import tensorflow


@contextmanager
def tensorflow_session(path):
    """A session on the file's graph, after running each `<variable>/Assign` in the file's order."""
    tf = tensorflow().compat.v1
    message = tf.GraphDef()
    if path.suffix == ".pbtxt":
        text_format.Parse(path.read_text(), message)
    else:
        message.ParseFromString(path.read_bytes())
    with tf.Graph().as_default() as graph:
        tf.import_graph_def(message, name="")
    with tf.Session(graph=graph, config=tf.ConfigProto(allow_soft_placement=True)) as session:
        for node in message.node:
            if node.op == "Assign" and node.name == f"{node.input[0]}/Assign":
                session.run(graph.get_operation_by_name(node.name))
        yield session


def assert_same_graph(actual, expected):
    assert [node.name for node in actual] == [node.name for node in expected]
    for new, old in zip(actual, expected, strict=True):
        for field in ("op", "inputs", "device", "outputs", "obstacle"):
            assert getattr(new, field) == getattr(old, field), (old.name, field)
        assert new.attrs.keys() == old.attrs.keys(), old.name
        for key, value in old.attrs.items():
            if isinstance(value, np.ndarray):
                assert (new.attrs[key].shape, new.attrs[key].tobytes()) == (
                    value.shape,
                    value.tobytes(),
                )
            else:
                assert new.attrs[key] == value, (old.name, key)


def graph_with_all_our_fields():
    """The frozen files hold this graph, so it never changes."""
    with wb.Graph() as g:
        count = wb.variable(np.int8([[1, 2], [3, 4]]), name="the count")
        with wb.device("cpu:0"):
            square = wb.matmul(count, count, name="λ²")
        wb.assign(count, square, name="step")
        wb.op("Abs", wb.all_reduce([wb.constant(np.uint8(200))] * 2)[0], name="sum")
    return g
