"""The `workbench` command. Each subcommand imports what it needs, so only `lab` needs Jupyter."""

import argparse
import math
import os
import platform
import sys
import warnings
from collections.abc import Sequence
from importlib import metadata
from pathlib import Path
from typing import Any
from urllib.parse import quote

from workbench.distributed.limits import Limits
from workbench.errors import FailedPreconditionError, InvalidArgumentError, WorkbenchError

__all__ = ["main"]

_NO_ANSWER, _BAD_INPUT, _INTERRUPTED, _PIPE_CLOSED = 1, 2, 130, 141
_PACKAGE = Path(__file__).parents[1]


def main(argv: Sequence[str] | None = None) -> int:
    """Run a command line, and give its exit status."""
    parser = _parser()
    arguments, unknown = parser.parse_known_args(argv)
    if unknown and arguments.command != "lab":
        parser.error(f"unrecognized arguments: {' '.join(unknown)}")
    try:
        if arguments.command == "lab":
            return _lab(arguments, unknown)
        with warnings.catch_warnings():
            warnings.showwarning = lambda message, *_, **__: _report(f"warning: {message}")
            commands = {"eigen": _eigen, "profile": _profile, "serve": _serve, "doctor": _doctor}
            status = commands[arguments.command](arguments)
        sys.stdout.flush()
        return status
    except BrokenPipeError:  # as after `| head -1`; Python would complain again as it exits
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _PIPE_CLOSED
    except WorkbenchError as error:
        _report(f"error: {error}")
    except MemoryError:
        _report("error: There is not enough memory. Try a smaller input, or a sparse matrix.")
    except KeyboardInterrupt:
        _report("interrupted")
        return _INTERRUPTED
    return _BAD_INPUT


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="workbench", description="A dataflow graph runtime that you can see inside."
    )
    parser.add_argument("--version", action="version", version=_version("dataflow-workbench"))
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


def _lab(arguments: argparse.Namespace, jupyter_options: list[str]) -> int:
    try:
        from jupyterlab.labapp import LabApp
    except ImportError as error:
        raise FailedPreconditionError(
            f"JupyterLab cannot be imported ({error}). Install it: pip install jupyterlab"
        ) from None

    folder = Path(os.path.expanduser(arguments.folder)).resolve()
    first = _copy_notebooks(folder)[0]
    print(f"Your notebooks are in {folder}", flush=True)
    options = [
        f"--ServerApp.root_dir={folder}",
        f"--LabApp.default_url=/lab/tree/{quote(first.name)}",
        "--LabApp.news_url=",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
    ]
    if not any(option.startswith(("--ip", "--ServerApp.ip")) for option in jupyter_options):
        options.append("--ip=127.0.0.1")
    if arguments.port is not None:
        options.append(f"--port={arguments.port}")
    if arguments.no_browser:
        options.append("--no-browser")
    if hasattr(os, "geteuid") and os.geteuid() == 0:  # as in most containers
        options.append("--allow-root")
    LabApp.launch_instance(argv=list(dict.fromkeys(options + jupyter_options)))
    return 0


def _copy_notebooks(folder: Path) -> list[Path]:
    """Give `folder` each lesson that it lacks. What is there already belongs to the user."""
    from workbench.base.files import write_atomically
    from workbench.jupyter.server.lessons import find_lessons

    lessons, kept = find_lessons(), []
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for lesson in lessons:
            copy = folder / lesson.name
            if not os.path.lexists(copy):
                write_atomically(copy, lesson.read_bytes())
            elif copy.read_bytes() != lesson.read_bytes():
                kept.append(copy.name)
    except OSError as error:
        raise InvalidArgumentError(
            f"Cannot put the notebooks in {folder}: {error.strerror}. Name another folder."
        ) from None
    if kept:
        print(f"Kept your {', '.join(kept)}. For a fresh copy, rename yours and run this again.")
    return [folder / lesson.name for lesson in lessons]


def _eigen(arguments: argparse.Namespace) -> int:
    from tqdm import tqdm

    from workbench.examples.power_iteration import PowerIteration
    from workbench.formats.matrices import read_file

    matrix, note = read_file(arguments.matrix)
    if note:
        _report(note)
    with PowerIteration(
        matrix,
        device=arguments.device,
        tol=arguments.tol,
        max_steps=arguments.max_steps,
        emulate=arguments.emulate,
    ) as iteration:
        # The bar counts the residual's digits, since each takes about as many steps as the last.
        digits = -math.log10(iteration.tol)
        layout = "{percentage:3.0f}%|{bar}| {elapsed}{postfix}"
        with tqdm(total=digits, bar_format=layout, miniters=0, disable=None, leave=False) as bar:
            while not iteration.done:
                step = iteration.advance()
                bar.set_postfix_str(f"step {step.step:,}, residual {step.residual:.1e}", False)
                bar.n = max(0, -math.log10(max(iteration.tol, step.residual)))
                bar.update(0)
        result = iteration.result()
    devices = ", ".join(device.label for device in result.trace.devices)
    sys.stdout.write(f"{result}\nRan on {devices}.\n")
    if arguments.trace:
        result.trace.save(arguments.trace)
    return 0 if result.converged else _NO_ANSWER


def _profile(arguments: argparse.Namespace) -> int:
    from workbench.cli.feed_files import read_feeds, read_shapes
    from workbench.cli.profile import profile
    from workbench.formats.graph_files import load_graph

    trace = profile(
        load_graph(arguments.graph),
        arguments.fetch,
        read_feeds(arguments.feed),
        read_shapes(arguments.shape),
        say=print,
        **{key: getattr(arguments, key) for key in ("batch", "seed", "steps", "device")},
        jit=arguments.jit,
        emulate=arguments.emulate,
    )
    print(f"\n{trace.summary()}\n\nFindings\n{trace.findings()}\n")
    path = arguments.trace or f"{Path(arguments.graph).resolve().stem}.trace.json"
    trace.save(path)
    print(f"Saved the trace to {path}. Open it with wb.load_trace, or in Perfetto.")
    return 0


def _serve(arguments: argparse.Namespace) -> int:
    from workbench.distributed.access import Tls
    from workbench.distributed.serving import serve

    pem_files = arguments.tls_ca, arguments.tls_cert, arguments.tls_key
    if None in pem_files and pem_files != (None, None, None):
        raise InvalidArgumentError("Mutual TLS needs all of --tls-ca, --tls-cert and --tls-key.")

    def announce(target: str, devices: Sequence[str]) -> None:
        _report(f"serving {', '.join(devices)}. Ctrl+C stops it.")
        if arguments.insecure:
            _report("warning: Anybody who reaches this port can run graphs and read variables.")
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


def _doctor(arguments: argparse.Namespace) -> int:
    from workbench.devices.discovery import find_gpus
    from workbench.jupyter.server import installation

    packages = ("dataflow-workbench", "numpy", "scipy", "jupyterlab", "ipywidgets", "anywidget")
    print(f"Python {platform.python_version()} ({sys.executable})")
    for package in packages:
        print(f"  {package:<20}{_version(package)}")

    gpus = find_gpus()
    print(f"Devices\n  CPU:0  {platform.machine()}, {os.cpu_count()} cores")
    for index, name in enumerate(gpus.names):
        print(f"  GPU:{index}  {name}")
    if gpus.problem and gpus.names:
        print(f"  {gpus.problem}")
    elif gpus.problem:
        print(f"  No GPU. {gpus.problem}")
        print("  An emulated GPU needs no hardware: wb.Session(graph, emulate=True).")

    if (_PACKAGE / "static" / "views.js").is_file():
        print("Views\n  built")
    else:
        print("Views\n  not built, so widgets cannot be shown. In the checkout, run: make setup")
    print("Jupyter extensions", *installation.report(), sep="\n  ")
    return 0


def _version(package: str) -> str:
    try:
        return metadata.version(package)
    except metadata.PackageNotFoundError:
        return "not installed"


def _report(message: object) -> None:
    print(f"workbench: {message}", file=sys.stderr)
