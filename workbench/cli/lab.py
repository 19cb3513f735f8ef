"""`workbench lab`: copy the lessons to a folder, and open the first in JupyterLab."""

import argparse
import os
from pathlib import Path
from urllib.parse import quote

from workbench.base.files import write_atomically
from workbench.errors import FailedPreconditionError, InvalidArgumentError
from workbench.jupyter.server.installation import find_lessons


def run(arguments: argparse.Namespace, jupyter_options: list[str]) -> int:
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
