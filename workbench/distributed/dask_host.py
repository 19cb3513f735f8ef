"""The program that holds a local Dask cluster: its scheduler, and its workers as children.

It prints one line of JSON that says how to connect, and ends at its first byte of input or with
its parent. Dask ends the workers with it, however it ends.
"""

import json
import logging
import os
import shutil
import sys
import threading
from typing import Any

import dask
from distributed import LocalCluster

from workbench.distributed.dask_patches import LocalSecurity

_LOOPBACK = "127.0.0.1"


def _config(tasks: int) -> dict[str, Any]:
    threads = max(1, dask.system.CPU_COUNT // tasks)
    return {
        # Dask always opens an HTTP port, which asks for no credentials. So it gets no pages.
        "distributed.scheduler.http.routes": [],
        "distributed.worker.http.routes": [],
        "distributed.worker.profile.enabled": False,  # it would interrupt steps 100 times a second
        # Dask's own values suit many small tasks: one BLAS thread, and an eager malloc_trim.
        "distributed.nanny.pre-spawn-environ": dict.fromkeys(
            ("OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS"), threads
        ),
    }


def _wait_for_parent(parent: int) -> None:
    """Until it writes or ends. The end of input is not enough: its fork may hold that open."""
    told = threading.Event()

    def listen() -> None:
        os.read(0, 1)
        told.set()

    threading.Thread(target=listen, daemon=True).start()
    while not told.wait(0.5) and os.getppid() == parent:
        pass


def main(tasks: int, scratch: str) -> None:
    parent = os.getppid()
    answer = os.fdopen(os.dup(1), "w")
    os.dup2(2, 1)  # what anybody prints goes to the log
    security = LocalSecurity.temporary()
    with (
        dask.config.set(_config(tasks)),
        dask.config.set({"temporary-directory": scratch}),
        LocalCluster(
            n_workers=tasks,
            threads_per_worker=1,
            processes=True,
            host=_LOOPBACK,  # without one, Dask looks for the route to a public address
            security=security,
            dashboard_address=f"{_LOOPBACK}:0",
            scheduler_kwargs={"dashboard": False},
            memory_limit=0,  # Dask cannot spill a variable, and could only kill its worker
            silence_logs=logging.ERROR,
        ) as cluster,
    ):
        access = {"key": security.tls_client_key, "cert": security.tls_ca_file}
        with answer:
            print(json.dumps({"address": cluster.scheduler_address, **access}), file=answer)
        _wait_for_parent(parent)


if __name__ == "__main__":
    try:
        main(int(sys.argv[1]), sys.argv[2])
    finally:
        shutil.rmtree(sys.argv[2], ignore_errors=True)  # the parent may have been killed
