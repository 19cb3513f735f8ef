"""The `target` fixture runs a test once on each kind of device."""

import os
import signal
import sys
import zlib
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import pytest

import workbench as wb
from tests.support import strict_cupy
from tests.support.certificates import certificates  # noqa: F401
from tests.support.servers import cluster, pytest_collection_modifyitems, server  # noqa: F401
from tests.support.two_tasks import on_tasks  # noqa: F401
from workbench.devices import discovery

_BESIDE_THE_CHECKOUT = Path(__file__).resolve().parents[2] / "shared" / "corpus"
CORPUS = Path(os.environ.get("WORKBENCH_CORPUS", _BESIDE_THE_CHECKOUT))


@dataclass
class Target:
    kind: str
    device: str
    options: dict
    sessions: list = field(default_factory=list)

    @contextmanager
    def graph(self):
        """A graph whose nodes request this device."""
        with wb.Graph() as g, wb.device(self.device):
            yield g

    def session(self, graph, **options):
        self.sessions.append(wb.Session(graph, **{**self.options, **options}))
        return self.sessions[-1]

    def run(self, fetches, feeds=None, **options):
        first = fetches[0] if isinstance(fetches, list) else fetches
        with self.session(first.graph, soft_placement=False, **options) as session:
            return session.run(fetches, feeds)


def _target(request, monkeypatch):
    kind, find = request.param, discovery.find_gpus.__wrapped__
    if kind == "cuda" and not discovery.find_gpus().names:
        pytest.skip(discovery.find_gpus().problem)
    if kind == "cupy stand-in":
        for name, module in strict_cupy.modules().items():
            monkeypatch.setitem(sys.modules, name, module)
    if kind != "cuda":
        monkeypatch.setattr(discovery, "find_gpus", discovery.Gpus if kind == "emulated" else find)
    chosen = {
        "cpu": Target(kind, "/cpu:0", {"gpus": 0}),
        "second cpu": Target(kind, "/cpu:1", {"cpus": 2, "gpus": 0}),
        "emulated": Target(kind, "/gpu:0", {"emulate": True}),
    }.get(kind, Target(kind, "/gpu:0", {"gpus": 1}))
    yield chosen
    for session in chosen.sessions:
        session.close()


_GPUS = ["emulated", "cupy stand-in", pytest.param("cuda", marks=pytest.mark.gpu)]
gpu = pytest.fixture(_target, name="gpu", params=_GPUS)
other = pytest.fixture(_target, name="other", params=["second cpu", *_GPUS])
target = pytest.fixture(_target, name="target", params=["cpu", *_GPUS])


@pytest.fixture
def callers_stream(gpu):
    """For a test that calls CuPy itself, since the stand-in refuses the default stream."""
    if gpu.kind != "cupy stand-in":
        yield
        return
    with sys.modules["cupy"].cuda.Stream(non_blocking=True):
        yield


@pytest.fixture
def usual_interrupts():
    """Ctrl+C raises KeyboardInterrupt, even in a run that was started with it ignored."""
    before = signal.signal(signal.SIGINT, signal.default_int_handler)
    yield
    signal.signal(signal.SIGINT, before)


@pytest.fixture
def rng(request):
    """Random numbers that are the same in every run of a test."""
    return np.random.default_rng(zlib.crc32(request.node.name.encode()))


@pytest.fixture(scope="session")
def corpus():
    """The folder of real files from public repositories: graphs/, traces/ and matrices/."""
    if not CORPUS.is_dir():
        pytest.skip(f"there is no corpus at {CORPUS}; WORKBENCH_CORPUS can name one")
    return CORPUS
