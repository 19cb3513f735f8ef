"""A Dask cluster on this machine, which only this process can reach and which ends with it.

The cluster lives in a program of its own, `dask_host`. Started from here, its workers would each
run the user's script again, and its scheduler would share our interpreter lock and our logging.
"""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, Self

import psutil

from workbench.base.checks import check_count
from workbench.errors import FailedPreconditionError, UnavailableError

if TYPE_CHECKING:
    from workbench.distributed.tasks.backend import DaskBackend

MAX_TASKS = 64
_SECONDS_TO_END = 5
_HOST = "workbench.distributed.dask_host"


def require_dask() -> None:
    if missing := [name for name in ("distributed", "cryptography") if find_spec(name) is None]:
        raise FailedPreconditionError(
            f"A cluster runs on Dask, but {missing[0]!r} is not installed. "
            "Run: pip install distributed cryptography"
        )


def start_tasks(
    stack: contextlib.ExitStack, client: Any, tasks: int, gpus: int | None, emulate: bool
) -> "tuple[LocalDask | None, DaskBackend]":
    """A backend on `client`'s workers, or without one, on new local ones. `stack` ends them."""
    dask = stack.enter_context(LocalDask(tasks)) if client is None else None
    from workbench.distributed.tasks.backend import DaskBackend  # Dask is an extra

    client, has_died = (dask.client, dask.has_died) if dask else (client, lambda: False)
    backend = DaskBackend(client, gpus=gpus, emulate=emulate, has_died=has_died)
    stack.callback(backend.close)
    return dask, backend


class LocalDask:
    """`tasks` worker processes on loopback, behind temporary TLS credentials, and a `client`."""

    def __init__(self, tasks: int) -> None:
        check_count("tasks", tasks, 1, MAX_TASKS)
        require_dask()
        self.client: Any = None
        path = os.pathsep.join(map(os.path.abspath, sys.path))  # so that it runs this very package
        self._log = tempfile.TemporaryFile()  # noqa: SIM115 (closed with the cluster)
        self._scratch = tempfile.mkdtemp(prefix="workbench-dask-")  # whichever survives removes it
        self._host = subprocess.Popen(
            [sys.executable, "-P", "-m", _HOST, str(tasks), self._scratch],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._log,
            bufsize=0,
            env=os.environ | {"PYTHONPATH": path},
            start_new_session=True,  # Ctrl+C and a kernel's interrupt are not for the workers
        )
        try:
            self.client = self._connect()
        except BaseException:
            self._end_processes(patience=0)
            raise

    def close(self) -> None:
        """Return once every process of the cluster has ended."""
        try:
            self.client.end()
        finally:
            self._end_processes(_SECONDS_TO_END)

    def has_died(self) -> bool:
        """Whether the host has ended, and with it the scheduler and every worker."""
        return self._host.poll() is not None

    def kill_worker(self, address: str) -> None:
        found = self.client.run(os.getpid, workers=[address], callback_timeout=_SECONDS_TO_END)
        with contextlib.suppress(psutil.NoSuchProcess):
            psutil.Process(found[address]).kill()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _connect(self) -> Any:
        # Dask is slow to import, so that overlaps with the host's start.
        from workbench.distributed.dask_patches import LocalSecurity, TidyClient

        assert self._host.stdout is not None
        if not (line := self._host.stdout.readline()):
            self._log.seek(0)
            said = self._log.read().decode(errors="replace").strip().splitlines()[-5:]
            raise UnavailableError("\n".join(["The local Dask cluster did not start.", *said]))
        access = json.loads(line)
        security = LocalSecurity(
            require_encryption=True,
            tls_ca_file=access["cert"],
            tls_client_cert=access["cert"],
            tls_client_key=access["key"],
        )
        return TidyClient(access["address"], security=security, set_as_default=False)

    def _end_processes(self, patience: float) -> None:
        if self._log.closed:
            return
        workers: list[psutil.Process] = []
        if self._host.poll() is None:  # so its id is still its own
            with contextlib.suppress(psutil.NoSuchProcess):
                workers = psutil.Process(self._host.pid).children(recursive=True)
        with self._host, self._log:
            assert self._host.stdin is not None
            with contextlib.suppress(OSError, subprocess.TimeoutExpired):
                self._host.stdin.write(b"\n")
                self._host.wait(patience)
            self._host.kill()
            for worker in workers:  # one that is stuck in a kernel does not notice by itself
                with contextlib.suppress(psutil.NoSuchProcess):
                    worker.kill()
        deadline = time.monotonic() + _SECONDS_TO_END
        while any(map(_is_alive, workers)) and time.monotonic() < deadline:
            time.sleep(0.01)
        shutil.rmtree(self._scratch, ignore_errors=True)


def _is_alive(process: psutil.Process) -> bool:
    """A zombie does not count, since in some containers nobody reaps one."""
    try:
        return bool(process.is_running() and process.status() != psutil.STATUS_ZOMBIE)
    except psutil.NoSuchProcess:
        return False
