"""A conversation with a master on loopback has one damaged request. The master goes on serving."""

import atexit
from functools import cache

import grpc
import numpy as np

from tests.damage import mutations
from tests.damage.graph_files import damage_graph
from tests.damage.originals import ends_of, feeds_for, sound_graphs
from tests.support.raw_client import Code, RawClient, const
from workbench.distributed.backend import LocalBackend
from workbench.distributed.mirror import edit_request, node_packer
from workbench.distributed.protocol import PROTOCOL, write_array
from workbench.distributed.server import Server
from workbench.formats.graphdef.values import write_tensor
from workbench.formats.graphdef.writer import to_graph_def
from workbench.formats.wire import master_pb2 as theirs
from workbench.formats.wire import workbench_pb2 as ours
from workbench.formats.wire.graph_pb2 import GraphDef

STAGES = {"RunStep", "RunCallable", "PartialRunSetup", "Step", "Edit", "Explain", "SetVariables"}
_FAULTS = [code.value[0] for code in (Code.INTERNAL, Code.UNKNOWN, Code.UNAVAILABLE)]


@cache
def _serving():
    backend = LocalBackend(gpus=1, emulate=True)
    server = Server(backend)
    atexit.register(backend.close)
    atexit.register(server.close)
    return server, RawClient(server.target)


class _Conversation:
    """Sends requests, and damages the one whose turn it is."""

    def __init__(self, trial, turns):
        self.trial, self.turn = trial, trial.rng.choice(turns)

    def __call__(self, method, request):
        """The response, which is empty if the request was refused."""
        is_ours = request.DESCRIPTOR.file is ours.DESCRIPTOR
        service = "workbench.Master" if is_ours else "tensorflow.MasterService"
        response = ours.Reply() if is_ours else getattr(theirs, f"{method}Response")()
        damaged = method == self.turn
        content = _damaged(self.trial.rng, request) if damaged else request.SerializeToString()
        if damaged:
            self.trial.write(f"{method}.request", content)
        try:
            response.ParseFromString(
                _serving()[1].channel.unary_unary(f"/{service}/{method}")(content)
            )
            code = response.failure.code if is_ours else getattr(response, "status_code", 0)
            details = response.failure.message if is_ours else code and str(response)
        except grpc.RpcError as error:
            code, details = error.code().value[0], error.details()
        assert code not in _FAULTS, f"{method}: {details}"
        if not code:
            self.trial.passed.add(method)
        return response


def _damaged(rng, request):
    if rng.random() < 0.2:
        return mutations.damage_bytes(rng, request.SerializeToString(deterministic=True))
    graph = next((v for _, v in request.ListFields() if isinstance(v, GraphDef)), None)
    changed = getattr(request, "changed", {})
    if not (changed or (graph is not None and graph.node)) or rng.random() < 0.2:
        for _ in mutations.several(rng):
            mutations.damage_message(rng, request)
    elif changed:
        packed = changed[rng.choice(sorted(changed))]
        if packed.arrays and rng.random() < 0.4:
            mutations.damage_message(rng, rng.choice(packed.arrays))
        else:
            packed.json = mutations.damage_json(rng, packed.json)
    else:
        damage_graph(rng, graph)
    return request.SerializeToString(deterministic=True)


def _as_tensorflows_client(trial, graph):
    turns = ["CreateSession", "ExtendSession", "RunStep", "MakeCallable", "RunCallable"] * 2
    send = _Conversation(trial, [*turns, "PartialRunSetup", "ListDevices", "Reset"])
    config = {"allow_soft_placement": True, "device_count": {"CPU": 1}, "placement_period": 1}
    config |= {"intra_op_parallelism_threads": 1, "operation_timeout_in_ms": 600_000}
    opened = send("CreateSession", theirs.CreateSessionRequest(config=config))
    named = {"session_handle": opened.session_handle}
    send("ExtendSession", theirs.ExtendSessionRequest(**named, graph_def=to_graph_def(graph)))
    feeds, options = feeds_for(graph), {"trace_level": 3, "output_partition_graphs": True}
    names = {"feed": list(feeds), "fetch": ends_of(graph)}
    step = theirs.RunStepRequest(**named, fetch=names["fetch"], options=options)
    step.store_errors_in_response_body = trial.rng.random() < 0.5
    for name, value in feeds.items():
        write_tensor(value, step.feed.add(name=name).tensor)
    values = [feed.tensor for feed in step.feed]
    if send.turn.endswith("Callable"):
        made = send("MakeCallable", theirs.MakeCallableRequest(**named, options=names))
        send("RunCallable", theirs.RunCallableRequest(**named, handle=made.handle, feed=values))
        send("ReleaseCallable", theirs.ReleaseCallableRequest(**named, handle=made.handle))
    else:
        if send.turn == "PartialRunSetup" or trial.rng.random() < 0.2:
            begun = send("PartialRunSetup", theirs.PartialRunSetupRequest(**named, **names))
            step.partial_run_handle = begun.partial_run_handle
        send("RunStep", step)
    send("ListDevices", theirs.ListDevicesRequest(**named))
    send("Reset", theirs.ResetRequest(container=["", "a"], device_filters=["/task:0"]))


def _as_our_client(trial, graph):
    turns = ["Extend", "Edit", "Step"] * 2
    send = _Conversation(trial, [*turns, "Open", "Explain", "SetVariables"])
    options = {"soft_placement": True, "optimize": True, "cpus": 1, "gpus": 1, "threads": 1}
    send("Open", ours.OpenRequest(protocol=PROTOCOL, emulate=True, **options))
    named = {"session_handle": "".join(session.handle for session in _serving()[0].sessions())}
    nodes, feeds = list(graph), feeds_for(graph)
    extension = edit_request(nodes, nodes, node_packer({}))
    extension.MergeFrom(ours.EditRequest(**named))
    send("Extend", extension)
    if send.turn == "Edit":
        edit = edit_request(nodes, [trial.rng.choice(nodes)], node_packer({}))
        edit.MergeFrom(ours.EditRequest(**named, restorable=[1], current_graph_version=1))
        send("Edit", edit)
    setting = ours.SessionRequest(**named)
    write_array(np.ones((2, 2), "float32"), setting.variables["the weights"])
    send("SetVariables", setting)
    step = ours.StepRequest(**named, feed=list(feeds), fetch=ends_of(graph), traced=True, step_id=1)
    for value in feeds.values():
        write_array(value, step.value.add())
    send("Step", step)
    send("Explain", step)
    for method in ("GetVariables", "Memory"):
        send(method, ours.SessionRequest(**named))


def attempt(trial):
    (server, client), graphs = _serving(), sound_graphs()
    graph = graphs[trial.rng.choice([*graphs, "training", "training"])]
    try:
        trial.rng.choice([_as_tensorflows_client, _as_our_client])(trial, graph)
        assert client.run(client.create(const("c", 7)), ["c"]) == [7]
    finally:
        server.master.sessions.close_all()
        server.master.backend.wipe([""])
