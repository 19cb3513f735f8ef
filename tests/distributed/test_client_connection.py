"""Reaching a server, losing it, and letting go of a session."""

import gc
import signal
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import grpc
import numpy as np
import pytest

import workbench as wb
from tests.support.long_steps import PATIENCE, endless, in_background, wait_until
from tests.support.serve_command import ROOT, serving
from workbench import errors
from workbench.distributed import client, connection
from workbench.distributed.backend import LocalBackend, SessionOptions
from workbench.distributed.limits import Limits
from workbench.distributed.server import Server
from workbench.jupyter.status import status_document


@pytest.fixture
def g():
    with wb.Graph() as graph:
        v = wb.variable(0, name="v")
        wb.assign(v, v + 1, name="tick")
    return graph


@pytest.fixture
def own():
    """A server with no other test's sessions."""
    with Server(LocalBackend(gpus=0)) as server:
        yield server


@pytest.mark.parametrize(
    "target",
    [
        *("127.0.0.1:2222", "tcp://127.0.0.1:8786", "grpc://127.0.0.1", "grpc://:2222"),
        *("grpc://127.0.0.1:99999", "grpc://127.0.0.1:2222/x", "grpc://[::1", 2222, 0),
    ],
)
def test_what_is_no_target(g, target):
    with pytest.raises(errors.InvalidArgumentError, match="grpc://HOST:PORT"):
        wb.Session(g, target)


def test_a_target_as_it_is_pasted_and_behind_a_web_proxy(g, server, monkeypatch):
    with socket.socket() as proxy:
        proxy.bind(("127.0.0.1", 0))
        monkeypatch.setenv("grpc_proxy", f"http://127.0.0.1:{proxy.getsockname()[1]}")
        monkeypatch.setenv("no_grpc_proxy", "")
        with wb.Session(g, f" GRPC://localhost:{server.port}/\n") as session:
            assert session.run("tick") == 1


@pytest.mark.parametrize("listens", [False, True])
def test_a_port_that_refuses_or_stays_silent(g, listens, monkeypatch):
    monkeypatch.setattr(connection, "PATIENCE_SECONDS", 0.5)
    with socket.socket() as port:
        port.bind(("127.0.0.1", 0))
        if listens:
            port.listen()
        opening = in_background(wb.Session, g, f"grpc://127.0.0.1:{port.getsockname()[1]}")
        with pytest.raises(errors.UnavailableError, match=r"No server.*workbench serve"):
            opening.result(15)  # gRPC's own default is 20 s


def test_another_kind_or_version_of_server(g, server, monkeypatch):
    stranger = grpc.server(ThreadPoolExecutor(1))
    port = stranger.add_insecure_port("127.0.0.1:0")
    stranger.start()
    with pytest.raises(errors.UnimplementedError, match="not a workbench's server"):
        wb.Session(g, f"grpc://127.0.0.1:{port}")
    stranger.stop(None)
    monkeypatch.setattr(client, "PROTOCOL", 0)
    with pytest.raises(errors.FailedPreconditionError, match="same dataflow-workbench"):
        wb.Session(g, server.target)


def test_a_server_in_another_process_that_freezes_thaws_and_dies(g, monkeypatch):
    with g:
        x = wb.placeholder("float32", name="x")
        y = np.tanh(x * x + 1) / 2
    with serving() as process, wb.Session(g, process.target, jit=True) as session:
        heard = []
        with wb.add_activity_listener(heard.append):
            session.run(y, {x: np.ones(2)}), session.run(y, {x: np.ones(3)})
        assert [type(record) for record in heard[:2]] == [
            wb.ClusteringActivity,
            wb.CompilationActivity,
        ]
        assert [record.reason for record in heard[2:]] == ["x changed from (2,) to (3,)"]
        assert session.run("tick") == 1

        process.send_signal(signal.SIGSTOP)
        assert status_document({})["sessions"][0]["devices"][0]["variableBytes"] is None
        with pytest.raises(errors.UnavailableError, match="does not answer"):
            session.run("v")
        process.send_signal(signal.SIGCONT)
        assert wait_until(lambda: not in_background(session.run, "v").exception(PATIENCE))
        assert session.run("tick") == 2

        process.kill()
        process.wait()
        with pytest.raises(errors.UnavailableError, match="make a new session"):
            session.run("tick")


def test_a_restarted_server_never_starts_variables_afresh(g, own):
    with wb.Session(g, own.target) as session:
        session.run("tick")
        own.close()
        with Server(LocalBackend(gpus=0), port=own.port):

            def error():
                raised = in_background(session.run, "tick").exception(PATIENCE)
                return not isinstance(raised, errors.UnavailableError) and [raised]

            assert isinstance(wait_until(error)[0], errors.AbortedError)


def test_mutual_tls(g, certificates, monkeypatch):
    def use(tls):
        for name, path in vars(tls).items():
            monkeypatch.setenv(f"WORKBENCH_TLS_{name.upper()}", str(path))

    with Server(LocalBackend(gpus=0), tls=certificates.server) as server:
        with pytest.raises(errors.InvalidArgumentError, match="WORKBENCH_TLS_CERT"):
            wb.Session(g, server.target)
        use(certificates.stranger)
        with pytest.raises(errors.UnavailableError, match="signed both certificates"):
            wb.Session(g, server.target)
        use(certificates.client)
        with pytest.raises(errors.UnavailableError, match="needs grpcs://"):
            wb.Session(g, server.target.replace("grpcs", "grpc"))
        with wb.Session(g, server.target) as session:
            assert session.run("tick") == 1


def test_ctrl_c_ends_the_step_on_the_server(own, usual_interrupts):
    with wb.Graph() as g:
        y = endless()
    with wb.Session(g, own.target) as session:

        def interrupt():
            wait_until(lambda: session.run("endless/begun") == 1)
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

        with pytest.raises(KeyboardInterrupt):
            in_background(interrupt)
            session.run(y)
        wait_until(lambda: own.sessions()[0].idle_seconds > 0, 20)
        assert session.run("endless/begun") == 0  # and its write is undone


def test_an_interrupt_that_leaves_a_lock_of_grpcio_held_hangs_no_other_thread(g, server):
    def interrupt_once_locked(frame, event, _):
        if event == "return" and frame.f_code is threading.Condition.__enter__.__code__:
            raise KeyboardInterrupt

    with wb.Session(g, server.target) as session:
        session.run("tick")
        sys.setprofile(interrupt_once_locked)  # which raising also removes
        try:
            with pytest.raises(KeyboardInterrupt):
                session.run("tick")
        finally:
            sys.setprofile(None)
        assert in_background(session.run, "v").result(PATIENCE) == session.run("v") == 1
        in_background(session.close).result(PATIENCE)
    del session
    in_background(gc.collect).result(PATIENCE)


def test_an_idle_session_is_kept_alive(g):
    server = Server(LocalBackend(gpus=0), limits=Limits(idle_seconds=3))
    with server, wb.Session(g, server.target) as session:
        session.run("tick")
        server.master.sessions.open(wb.Graph(), SessionOptions())  # nobody looks after this one
        wait_until(lambda: len(server.sessions()) < 2)
        assert session.run("tick") == 2


FORKS = """
import atexit, os, sys, workbench as wb
session = wb.Session(wb.Graph(), sys.argv[1])
if os.fork() == 0:
    atexit._run_exitfuncs()
    os._exit(0)
os.wait()
session.reset()  # the child's end was not the session's
"""


def test_a_session_ends_when_it_is_closed_or_collected_or_its_program_ends(g, own):
    threads = set(threading.enumerate())
    closed, forgotten = wb.Session(g, own.target), wb.Session(g, own.target)
    closed.close()
    assert len(own.sessions()) == 1 and repr(closed) == f"<closed Session on CPU:0 at {own.target}>"
    del forgotten
    gc.collect()
    wait_until(lambda: not own.sessions())
    wait_until(lambda: not any("keep-alive" in t.name for t in {*threading.enumerate()} - threads))

    ended = subprocess.run([sys.executable, "-c", FORKS, own.target], cwd=ROOT, timeout=PATIENCE)
    assert (ended.returncode, own.sessions()) == (0, ())
