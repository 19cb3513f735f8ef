"""What widgets need to know of the kernel: the running cell, who is watching, and its variables.

JupyterLab and Notebook 7 send a cell's id and metadata with its code. Where a front end sends
neither, or there is no kernel, no cell is known.
"""

import os
import re
from typing import Any

from IPython.core.getipython import get_ipython

from workbench.jupyter.models.cell_record import Cell

_CACHED_RESULT = re.compile(r"_{1,3}|_\d+")


def running_cell() -> Cell | None:
    request = getattr(get_ipython(), "parent_header", None) or {}
    metadata = request.get("metadata", {})
    if "cellId" not in metadata:
        return None
    return Cell(
        metadata["cellId"], request["header"]["msg_id"], request["content"]["code"], metadata
    )


def unattended() -> bool:
    """Whether a program is running the notebook into a file. It cannot answer `input()`.

    Nor can Voilà, but it goes on to show the widgets.
    """
    request = getattr(get_ipython(), "parent_header", None) or {}
    silent = request.get("content", {}).get("allow_stdin") is False
    return silent and not os.environ.get("SERVER_SOFTWARE", "").startswith("voila")


def user_variables() -> dict[str, Any]:
    return dict(getattr(get_ipython(), "user_ns", {}))


def forget_result(value: object) -> None:
    """Take `value` out of `Out`, `_` and the like, where IPython keeps every cell's result."""
    shell: Any = get_ipython()
    if shell is None:
        return
    results = shell.user_ns["_oh"]
    for number in [number for number, held in list(results.items()) if held is value]:
        del results[number]
    # IPython stops updating `_` if these three disagree about it.
    for names in (shell.user_ns, shell.user_ns_hidden, vars(shell.displayhook)):
        for name, held in list(names.items()):
            if held is value and _CACHED_RESULT.fullmatch(name):
                names[name] = ""
    if getattr(shell.last_execution_result, "result", None) is value:
        shell.last_execution_result.result = None
