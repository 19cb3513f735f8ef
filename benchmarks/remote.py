"""Steps over gRPC against `workbench serve`: their time, and the server's memory under load.

TensorFlow's own server listens on every interface, so it is never started. The yardstick is a bare
grpcio server that answers each call with the bytes that it was sent.
"""

import subprocess
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import Any

import grpc
import numpy as np
import psutil

import workbench as wb
from benchmarks.timing import median_seconds, print_table, seconds

CLIENTS, STEPS, ROUNDS = 20, 500, 3
_MATRIX = np.array([[3, 2], [-1, 0]], np.float32)
_OTHER_TASK = "/job:worker/task:1"


@contextmanager
def _serving(*arguments: str) -> Iterator[tuple[str, psutil.Process]]:
    """The target that a program prints, and its process."""
    command = [sys.executable, "-m", *arguments]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            assert process.stdout is not None
            words = (word for line in process.stdout for word in line.split())
            yield next(w for w in words if w.startswith("grpc://")), psutil.Process(process.pid)
        finally:
            process.terminate()


def _serve(tasks: int) -> Any:
    return _serving("workbench", "serve", "--tasks", str(tasks), "--port", "0")


def _echo_server() -> None:
    server = grpc.server(ThreadPoolExecutor(4))
    echo = {"Echo": grpc.unary_unary_rpc_method_handler(lambda content, _: content)}
    server.add_generic_rpc_handlers([grpc.method_handlers_generic_handler("bare", echo)])
    port = server.add_insecure_port("127.0.0.1:0")
    server.start()
    print(f"grpc://127.0.0.1:{port}", flush=True)
    server.wait_for_termination()


def _eigen(target: str, tasks: int, stack: ExitStack, *, tensorflow: bool) -> Callable[[], object]:
    """On two tasks, x goes from task 0 to task 1, and the product comes back."""
    device, x = _OTHER_TASK if tasks > 1 else "", np.random.default_rng().random((2, 1), np.float32)
    if tensorflow:
        from tensorflow import compat

        tf = compat.v1
        with tf.Graph().as_default() as graph:
            fed = tf.placeholder("float32", (2, 1))
            with tf.device(device):
                y = tf.matmul(tf.constant(_MATRIX), fed)
        session = tf.Session(target, graph)
    else:
        with wb.Graph() as g:
            fed = wb.placeholder("float32", (2, 1))
            with wb.device(device or None):
                y = wb.constant(_MATRIX) @ fed
        session = wb.Session(g, target)
    stack.callback(session.close)
    np.testing.assert_allclose(session.run(y, {fed: x}), _MATRIX @ x, 1e-6)
    return partial(session.run, y, {fed: x})


def steps() -> None:
    with ExitStack() as stack:
        address = stack.enter_context(_serving(__spec__.name))[0].removeprefix("grpc://")
        echo = stack.enter_context(grpc.insecure_channel(address)).unary_unary("/bare/Echo")
        contenders: dict[str, Callable[[], object]] = {
            "bare grpcio echo of 100 bytes": partial(echo, bytes(100)),
            "TensorFlow's client, no server": _eigen("", 1, stack, tensorflow=True),
        }
        for tasks, where in ((1, "one task"), (2, "there and back across two tasks")):
            target = stack.enter_context(_serve(tasks))[0]
            for client, tensorflow in (("wb.Session", False), ("TensorFlow's client", True)):
                step = _eigen(target, tasks, stack, tensorflow=tensorflow)
                contenders[f"{client}, {where}"] = step
        times = median_seconds(contenders)
    bare = next(iter(times.values()))
    rows = [(name, time * 1e6, time / bare) for name, time in times.items()]
    print_table("The eigen step over gRPC, on loopback", ["call", "µs", "times the echo"], rows)


def _client(target: str, tasks: int, number: int) -> None:
    """A session that adds to a variable of its own, on the last task, and checks every sum."""
    with wb.Graph() as g:
        x = wb.placeholder("float64", (1000,))
        with wb.device(_OTHER_TASK if tasks > 1 else None):
            total = wb.op("AssignAdd", wb.variable(np.zeros(1000)), x)
    with wb.Session(g, target) as session:
        for step in range(1, STEPS + 1):
            if (session.run(total, {x: np.full(1000, float(number))}) != step * number).any():
                raise AssertionError(f"client {number} got a wrong sum at step {step}")


def _load_round(target: str, tasks: int) -> None:
    with ThreadPoolExecutor(CLIENTS) as pool:
        list(pool.map(partial(_client, target, tasks), range(1, CLIENTS + 1)))


def load() -> None:
    """The first round starts threads and fills bounded caches. A leak would show in the others."""
    rows = []
    for tasks in (1, 2):
        with _serve(tasks) as (target, master):
            for number in range(1, ROUNDS + 1):
                rate = CLIENTS * STEPS / seconds(partial(_load_round, target, tasks))
                others = sum(child.memory_info().rss for child in master.children(recursive=True))
                sizes = (f"{size / 2**20:.1f}" for size in (master.memory_info().rss, others))
                rows.append((tasks, number, rate, *sizes))
    header = ["tasks", "round", "steps a second", "master, MiB", "workers and Dask, MiB"]
    print_table(f"{CLIENTS} clients at once, {STEPS} checked steps each in a round", header, rows)


if __name__ == "__main__":
    _echo_server()
