"""`workbench serve`: starting, stopping, and who is let in."""

import os
import signal
import socket
from contextlib import closing
from pathlib import Path

import grpc
import psutil
import pytest

from tests.support.raw_client import Code, RawClient, const, math, status
from tests.support.serve_command import assert_stops_cleanly, serving
from workbench.cli import main, serve
from workbench.distributed.access import Tls, listening_address, target_of
from workbench.distributed.backend import LocalBackend
from workbench.distributed.server import Server
from workbench.errors import PermissionDeniedError

WITHOUT_DASK = (
    "-c",
    "import sys; sys.modules.update(dask=None, distributed=None, cryptography=None);"
    "from workbench.cli import main; sys.exit(main())",
)


def tls_options(tls):
    return [f"--tls-ca={tls.ca}", f"--tls-cert={tls.cert}", f"--tls-key={tls.key}"]


def test_one_task_needs_no_dask_listens_on_loopback_and_stops_at_ctrl_c():
    options = "--gpus=1", "--emulate", "--max-sessions=2"
    with serving(*options, program=WITHOUT_DASK) as process, RawClient(process.target) as client:
        (listener,) = [c for c in psutil.Process(process.pid).net_connections() if not c.raddr]
        assert (
            process.target
            == f"grpc://{listener.laddr.ip.removeprefix('::ffff:')}:{listener.laddr.port}"
        )
        assert process.target.startswith("grpc://127.0.0.1:")

        on_gpu = const("c", 2), math("y", "Neg", "c", device="/gpu:0")
        assert client.run(client.create(*on_gpu), ["y"]) == [-2]
        assert status(client.create, *on_gpu, device_count={"GPU": 0}) == Code.INVALID_ARGUMENT
        assert [status(client.create) for _ in range(2)] == [Code.OK, Code.RESOURCE_EXHAUSTED]
        assert "CPU:0, GPU:0 (emulated)" in assert_stops_cleanly(process, signal.SIGINT)


def test_mutual_tls_lets_in_only_those_whom_the_authority_signed(certificates):
    with serving(*tls_options(certificates.server)) as process:
        assert process.target.startswith("grpcs://127.0.0.1:")
        nameless = grpc.ssl_channel_credentials(certificates.client.ca.read_bytes())
        for credentials in (None, nameless, certificates.stranger.channel_credentials()):
            with RawClient(process.target, credentials) as client:
                assert status(client.call, "ListDevices") == Code.UNAVAILABLE
        with RawClient(process.target, certificates.client.channel_credentials()) as client:
            assert client.run(client.create(const("c", 2)), ["c"]) == [2]
        assert_stops_cleanly(process, signal.SIGTERM)


def test_a_scheduler_lends_its_workers_and_outlives_the_server(cluster, tmp_path):
    dask = cluster.dask.client
    (tmp_path / "cert").write_text(dask.security.tls_client_cert)
    (tmp_path / "key").write_text(dask.security.tls_client_key)
    files = {"CA_FILE": "cert", "CLIENT__CERT": "cert", "CLIENT__KEY": "key"}
    env = {f"DASK_DISTRIBUTED__COMM__TLS__{key}": str(tmp_path / f) for key, f in files.items()}
    nodes = const("c", 2, device="/task:0"), math("y", "Neg", "c", device="/task:1")
    with serving(f"--scheduler={dask.scheduler.address}", env=os.environ | env) as process:
        with RawClient(process.target) as client:
            assert client.run(client.create(*nodes), ["y"]) == [-2]
        assert_stops_cleanly(process, signal.SIGTERM)
    with RawClient(cluster.target) as client:
        assert client.run(client.create(*nodes), ["y"]) == [-2]


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "[::]", "192.0.2.1", "gpu-server", "127.1"])
def test_another_address_needs_tls_or_a_flag(host):
    """Nothing is bound here: this is the check that comes before binding."""
    with pytest.raises(PermissionDeniedError, match="--insecure"):
        listening_address(host, 2222, None, False)
    address = listening_address(host, 2222, None, True)
    assert address == listening_address(host, 2222, Tls("ca", "cert", "key"), False)
    named = socket.gethostname() if host in ("0.0.0.0", "::", "[::]") else host
    assert target_of(address, 2222, None) == f"grpc://{named}:2222"


@pytest.fixture
def refused(capsys, monkeypatch):
    """The message of a command line that must fail before a server is made."""
    monkeypatch.setattr(serve, "Server", lambda *_, **__: pytest.fail("It would listen."))

    def refused(*options):
        handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
        assert main(["serve", *options]) == 2
        assert [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)] == handlers
        out, err = capsys.readouterr()
        assert out == ""
        return err

    return refused


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ("--host=0.0.0.0 --tasks=2", "--insecure"),
        ("--host=localhost:2222", "the port by --port"),
        ("--host= --insecure", "not a host"),
        ("--port=70000", "from 1 to 65535"),
        ("--tasks=0", "from 1 to 64"),
        ("--gpus=-1", "gpus must be"),
        ("--max-message-mib=4096", "under 2,048 MiB"),
        ("--max-sessions=0", "above 0"),
        ("--idle-seconds=nan", "above 0"),
        ("--idle-seconds=inf", "at most"),
        ("--tls-cert=a.pem", "needs all of"),
        ("--tls-ca=a --tls-cert=b --tls-key=c", "a cannot be read"),
        ("--tls-ca=a --tls-cert=b --tls-key=c --insecure", "not both"),
        ("--scheduler=nonsense://127.0.0.1:1", "such as tcp://"),
    ],
)
def test_a_mistake_in_the_options(refused, options, message):
    assert message in refused(*options.split())


def test_tls_files_that_do_not_fit(refused, certificates):
    ours = certificates.server
    for files in [
        (ours.ca, ours.cert, certificates.client.key),
        (ours.key, ours.cert, ours.key),
        (ours.ca, Path(__file__), ours.key),
    ]:
        assert "Give PEM files" in refused(*tls_options(Tls(*files)))


def test_a_scheduler_that_is_not_there(refused, nobody):
    assert "No Dask scheduler" in refused(f"--scheduler={nobody}")


def test_a_port_that_is_taken(capsys):
    with closing(LocalBackend(gpus=0)) as backend, Server(backend) as first:
        assert main(["serve", f"--port={first.port}"]) == 2
    assert "the port is taken" in capsys.readouterr().err
