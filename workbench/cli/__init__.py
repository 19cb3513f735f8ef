"""The `workbench` command: its options, its exit statuses, and how errors are shown.

Each command's work is the function `run` in the module of its name: lab, eigen, profile, serve or
doctor. Only that module is imported, so only `lab` needs Jupyter, and only `serve` gRPC.
"""

import argparse
import os
import sys
import warnings
from collections.abc import Sequence
from importlib import metadata
from typing import Any

from workbench.distributed.limits import Limits
from workbench.errors import WorkbenchError

NO_ANSWER, _BAD_INPUT, _INTERRUPTED, _PIPE_CLOSED = 1, 2, 130, 141


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command line, and give its exit status."""
    parser = _parser()
    arguments, unknown = parser.parse_known_args(argv)
    if unknown and arguments.command != "lab":
        parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    try:
        if arguments.command == "lab":
            from workbench.cli import lab

            return lab.run(arguments, unknown)
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: report(f"warning: {message}")
            status = _run(arguments)
        sys.stdout.flush()
        return status
    except BrokenPipeError:  # as after `| head -1`; Python would complain again as it exits
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _PIPE_CLOSED
    except WorkbenchError as error:
        report(f"error: {error}")
    except MemoryError:
        report("error: There is not enough memory. Try a smaller input, or a sparse matrix.")
    except KeyboardInterrupt:
        report("interrupted")
        return _INTERRUPTED
    return _BAD_INPUT


def _run(arguments: argparse.Namespace) -> int:
    match arguments.command:
        case "eigen":
            from workbench.cli.eigen import run
        case "profile":
            from workbench.cli.profile import run
        case "serve":
            from workbench.cli.serve import run
        case _:
            from workbench.cli.doctor import run
    return run(arguments)


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="workbench", description="A dataflow graph runtime that you can see inside."
    )
    parser.add_argument("--version", action="version", version=version_of("dataflow-workbench"))
    commands = parser.add_subparsers(dest="command", required=True)

    lab = commands.add_parser(
        "lab",
        help="open the lessons in JupyterLab",
        description="Copy the lessons to a folder, never over a file that is there, and open the "
        "first. Other options, written --name=value, go to JupyterLab.",
    )
    lab.add_argument(
        "folder", nargs="?", default="~/workbench-notebooks", help="default: %(default)s"
    )
    lab.add_argument("--port", type=int, help="default: the first free one from 8888")
    lab.add_argument("--no-browser", action="store_true", help="only print the address")

    eigen = commands.add_parser(
        "eigen",
        help="find a matrix's dominant eigenvalue by power iteration",
        description="Find a matrix's dominant eigenvalue by power iteration.",
        epilog="Exit status: 0 if it converged, 1 if it did not, 2 for bad input.",
    )
    eigen.add_argument("matrix", metavar="FILE", help="Matrix Market, CSV, TSV or .npy")
    eigen.add_argument("--device", help="such as cpu or gpu:0 (default: cpu)")
    eigen.add_argument("--emulate", action="store_true", help="emulate a GPU if there is none")
    eigen.add_argument(
        "--tol", type=float, help="relative residual (default: 1e-10, or 1e-5 for float32)"
    )
    eigen.add_argument("--max-steps", type=int, default=10_000, help="default: %(default)s")
    eigen.add_argument("--trace", metavar="JSON", help="save the first steps as a Chrome trace")

    profile = commands.add_parser(
        "profile",
        help="run a graph file, print where its time went, and save the trace",
        description="Run a graph file, print where its time went, and save the trace. Inputs and "
        "variables that are given no value get a random one.",
    )
    option = profile.add_argument
    many: dict[str, Any] = {"action": "append", "default": []}
    option("graph", metavar="GRAPH", help="a GraphDef, a .meta file or a SavedModel")
    option("--fetch", metavar="NAME", help="repeatable (default: all that nothing reads)", **many)
    option("--feed", help="NAME=FILE.npy, NAME=[1,2] or FILE.npz; repeatable", **many)
    option("--shape", metavar="NAME=2,3", help="of a random feed; repeatable", **many)
    option("--batch", type=int, default=1, help="for each size left open (default: %(default)s)")
    option("--seed", type=int, default=0, help="of the random feeds (default: %(default)s)")
    option("--steps", type=int, default=10, help="the first is cold (default: %(default)s)")
    option("--jit", action="store_true", help="compile clusters of nodes")
    option("--device", help="for every node, such as gpu:0 (default: as the file asks)")
    option("--emulate", action="store_true", help="emulate a GPU if there is none")
    option("--trace", metavar="JSON", help="default: GRAPH's name with .trace.json, in this folder")

    serve = commands.add_parser(
        "serve",
        help="run graphs for other processes, over gRPC",
        description="Serve wb.Session and TensorFlow's Session over gRPC, until Ctrl+C or SIGTERM. "
        "Once it is ready, it prints its grpc:// target.",
    )
    option = serve.add_mutually_exclusive_group().add_argument
    option("--tasks", type=int, help="worker processes (default: 1, which needs no Dask)")
    option("--scheduler", metavar="ADDRESS", help="use this Dask cluster's workers as the tasks")
    option = serve.add_argument
    option("--gpus", type=int, help="for each task (default: all real ones)")
    option("--emulate", action="store_true", help="emulate the GPUs that are missing")
    option("--port", type=int, default=2222, help="0 takes any free one (default: %(default)s)")
    option = serve.add_argument_group("beyond this machine").add_argument
    option("--host", default="127.0.0.1", help="to listen on (default: %(default)s)")
    option("--tls-ca", metavar="PEM", help="the authority that has signed the clients")
    option("--tls-cert", metavar="PEM", help="this server's certificate")
    option("--tls-key", metavar="PEM", help="its key")
    option("--insecure", action="store_true", help="let in anybody who reaches the port")
    option = serve.add_argument_group("limits").add_argument
    number: dict[str, Any] = {"metavar": "N", "help": "default: %(default)s"}
    option("--max-message-mib", type=int, default=Limits.message_bytes // 2**20, **number)
    option("--max-sessions", type=int, default=Limits.sessions, **number)
    option("--idle-seconds", type=float, default=Limits.idle_seconds, **number)

    commands.add_parser("doctor", help="list the devices and extensions, and say what is missing")
    return parser


def version_of(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return "not installed"


def report(message: object) -> None:
    print(f"workbench: {message}", file=sys.stderr)
