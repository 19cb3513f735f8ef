"""`workbench serve`: run graphs for other processes."""

import argparse
from collections.abc import Sequence

from workbench.cli import report
from workbench.distributed.access import Tls
from workbench.distributed.limits import Limits
from workbench.distributed.server import serve
from workbench.errors import InvalidArgumentError


def run(arguments: argparse.Namespace) -> int:
    pem_files = arguments.tls_ca, arguments.tls_cert, arguments.tls_key
    if None in pem_files and pem_files != (None, None, None):
        raise InvalidArgumentError("Mutual TLS needs all of --tls-ca, --tls-cert and --tls-key.")

    def announce(target: str, devices: Sequence[str]) -> None:
        report(f"serving {', '.join(devices)}. Ctrl+C stops it.")
        if arguments.insecure:
            report("warning: Anybody who reaches this port can run graphs and read variables.")
        print(target, flush=True)  # alone on stdout, for a script to wait for

    serve(
        announce,
        tasks=1 if arguments.tasks is None else arguments.tasks,
        tls=None if None in pem_files else Tls(*pem_files),
        limits=Limits(
            message_bytes=arguments.max_message_mib * 2**20,
            sessions=arguments.max_sessions,
            idle_seconds=arguments.idle_seconds,
        ),
        **{
            key: getattr(arguments, key)
            for key in ("scheduler", "gpus", "emulate", "host", "port", "insecure")
        },
    )
    return 0
