"""A client that sends the master's messages as they are, with graphs written out as text."""

import grpc
import numpy as np
import pytest
from google.protobuf import text_format

from workbench.formats.wire import master_pb2 as wire
from workbench.formats.wire.graph_pb2 import GraphDef
from workbench.formats.wire.tensor_pb2 import DT_FLOAT, TensorProto

Code = grpc.StatusCode
PATIENCE = 120  # seconds
FLOAT = "{ type: DT_FLOAT }"


def node(name, op, *inputs, device="", **attrs):
    fields = [f'name: "{name}" op: "{op}" device: "{device}"']
    fields += [f'input: "{tensor}"' for tensor in inputs]
    fields += [f'attr {{ key: "{key}" value {value} }}' for key, value in attrs.items()]
    return f"node {{ {' '.join(fields)} }}"


def math(name, op, *inputs, **attrs):
    return node(name, op, *inputs, T=FLOAT, **attrs)


def const(name, value, shape=None, **attrs):
    """With a larger `shape`, the last value is repeated."""
    values = " ".join(f"float_val: {x}" for x in np.ravel(value))
    shape = _dims(np.shape(value) if shape is None else shape)
    tensor = f"{{ tensor {{ dtype: DT_FLOAT tensor_shape {{ {shape} }} {values} }} }}"
    return node(name, "Const", dtype=FLOAT, value=tensor, **attrs)


def placeholder(name, **attrs):
    return node(name, "Placeholder", dtype=FLOAT, **attrs)


def variable(name, shape=(), **attrs):
    return node(name, "VariableV2", dtype=FLOAT, shape=f"{{ shape {{ {_dims(shape)} }} }}", **attrs)


def _dims(shape):
    return " ".join(f"dim {{ size: {size} }}" for size in shape)


def graph(*nodes):
    return text_format.Parse("\n".join(nodes), GraphDef())


def tensor(value):
    array = np.asarray(value, "<f4")
    shape = {"dim": [{"size": size} for size in array.shape]}
    return TensorProto(dtype=DT_FLOAT, tensor_shape=shape, tensor_content=array.tobytes())


def array(message):
    assert message.dtype == DT_FLOAT
    shape = [dim.size for dim in message.tensor_shape.dim]
    return np.frombuffer(message.tensor_content, "<f4").reshape(shape)


def refusal(call, *arguments, **fields):
    """The error of a call that must fail. It has `code()` and `details()`."""
    with pytest.raises(grpc.RpcError) as caught:
        call(*arguments, **fields)
    return caught.value


def status(call, *arguments, **fields):
    try:
        call(*arguments, **fields)
    except grpc.RpcError as error:
        return error.code()
    return Code.OK


class RawClient:
    """Leaving it as a context manager closes the sessions that it made."""

    def __init__(self, target, credentials=None):
        address, self._handles = target.partition("://")[2], []
        options = [("grpc.enable_http_proxy", 0), ("grpc.max_receive_message_length", -1)]
        if credentials is None:
            self.channel = grpc.insecure_channel(address, options)
        else:
            self.channel = grpc.secure_channel(address, credentials, options)

    def method(self, name):
        """Takes bytes, and gives the response."""
        read = getattr(wire, f"{name}Response").FromString
        return self.channel.unary_unary(f"/tensorflow.MasterService/{name}", None, read)

    def call(self, name, timeout=PATIENCE, **fields):
        request = getattr(wire, f"{name}Request")(**fields)
        return self.method(name)(request.SerializeToString(), timeout=timeout)

    def start(self, name, **fields):
        """The call as a future."""
        request = getattr(wire, f"{name}Request")(**fields)
        return self.method(name).future(request.SerializeToString(), timeout=PATIENCE)

    def create(self, *nodes, **config):
        config = {"placement_period": 1, **config}
        response = self.call("CreateSession", graph_def=graph(*nodes), config=config)
        assert response.graph_version == 0
        self._handles.append(response.session_handle)
        return response.session_handle

    def extend(self, handle, version, *nodes):
        fields = {"current_graph_version": version, "graph_def": graph(*nodes)}
        return self.call("ExtendSession", session_handle=handle, **fields).new_graph_version

    def step(self, handle, fetches, feeds=None, **fields):
        """`feeds` maps names to values or to TensorProto messages."""
        feed = [
            {"name": name, "tensor": value if isinstance(value, TensorProto) else tensor(value)}
            for name, value in (feeds or {}).items()
        ]
        return self.call("RunStep", session_handle=handle, fetch=fetches, feed=feed, **fields)

    def run(self, handle, fetches, feeds=None, **fields):
        """The values, as nested lists."""
        answers = self.step(handle, fetches, feeds, **fields).tensor
        assert [answer.name for answer in answers] == list(fetches)
        return [array(answer.tensor).tolist() for answer in answers]

    def close(self, handle):
        self.call("CloseSession", session_handle=handle)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        for handle in self._handles:
            status(self.close, handle)
        self.channel.close()
