"""The side panel's document: this process's sessions, their devices, and the memory they hold."""

from collections.abc import Mapping

import psutil

from workbench.api.session import Session, open_sessions
from workbench.ir.node import constant_bytes
from workbench.views.documents import VERSION, describe_device
from workbench.views.documents.controls import SessionStatus, StatusDocument

MAX_SESSIONS = 50


class Status(dict[str, object]):
    """A document that IPython hands to the front end as JSON."""

    def _repr_json_(self) -> dict[str, object]:
        return dict(self)


def status_document(namespace: Mapping[str, object]) -> Status:
    """The newest sessions first, each under the names that `namespace` has for it.

    It only looks: it copies no value from a device, and waits for no step.

    >>> with wb.Graph() as g:
    ...     weights = wb.variable(np.zeros(100, "float32"))
    >>> session = wb.Session(g, gpus=0)
    >>> _ = session.run(weights)
    >>> newest = status_document({"s": session})["sessions"][0]
    >>> newest["names"], [(d["name"], d["variableBytes"]) for d in newest["devices"]]
    (['s'], [('CPU:0', 400)])
    """
    sessions = open_sessions()
    names: dict[int, list[str]] = {}
    for name, value in list(namespace.items()):
        if isinstance(name, str) and not name.startswith("_"):  # IPython's _3 is no name
            names.setdefault(id(value), []).append(name)
    newest = sorted(sessions, reverse=True)[:MAX_SESSIONS]
    shown = StatusDocument(
        version=VERSION,
        processBytes=psutil.Process().memory_info().rss,
        total=len(sessions),
        sessions=[_describe(n, sessions[n], names.get(id(sessions[n]), [])) for n in newest],
    )
    return Status(shown)


def _describe(number: int, session: Session, names: list[str]) -> SessionStatus:
    held = session.executor.variable_bytes()
    return {
        "number": number,
        "names": names,
        "nodes": len(session.graph),
        "target": session.executor.target,
        "jit": session.jit,
        "constantBytes": constant_bytes(session.graph),
        "devices": [
            {**describe_device(d), "variableBytes": None if held is None else held.get(d, 0)}
            for d in session.devices
        ],
    }
