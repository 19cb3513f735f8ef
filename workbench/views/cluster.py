"""The cluster widget's document: a cluster's tasks and sessions."""

from typing import TYPE_CHECKING

from workbench.views.documents import VERSION, describe_device
from workbench.views.documents.controls import ClusterDocument, ClusterState

if TYPE_CHECKING:
    from workbench.distributed.cluster import Cluster

MAX_SESSIONS = 12


def cluster_document(
    cluster: "Cluster | None",
    state: ClusterState,
    startable: bool,
    others: int,
    problem: str | None,
) -> ClusterDocument:
    """It only looks, and asks no worker. `cluster` is None unless it is running."""
    tasks = cluster.tasks if cluster else ()
    sessions = cluster.sessions if cluster else ()
    return ClusterDocument(
        version=VERSION,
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
        sessions=[
            {"number": s.number, "nodes": s.nodes, "version": s.version, "steps": s.steps}
            for s in sessions[::-1][:MAX_SESSIONS]
        ],
    )
