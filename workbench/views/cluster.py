"""The cluster widget's document: a cluster's tasks and sessions."""

from typing import TYPE_CHECKING, Literal, TypeAlias

from workbench.views.document import Document, describe_device, document

if TYPE_CHECKING:
    from workbench.distributed.cluster import Cluster

MAX_SESSIONS = 12
State: TypeAlias = Literal["stopped", "starting", "running", "stopping", "stopping others"]


def cluster_document(
    cluster: "Cluster | None", state: State, startable: bool, others: int, problem: str | None
) -> Document:
    """It only looks, and asks no worker. `cluster` is None unless it is running."""
    tasks = cluster.tasks if cluster else ()
    sessions = cluster.sessions if cluster else ()
    return document(
        state=state,
        startable=startable,
        others=others,
        problem=problem,
        target=cluster.target if cluster else None,
        tasks=[
            {
                "number": task.number,
                "address": task.address,
                "alive": task.alive,
                "devices": [describe_device(device) for device in task.devices],
            }
            for task in tasks
        ],
        total=len(sessions),
        sessions=[session._asdict() for session in sessions[::-1][:MAX_SESSIONS]],
    )
