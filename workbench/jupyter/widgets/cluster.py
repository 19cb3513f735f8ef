"""Starts and stops a local cluster, and lists its tasks and sessions."""

import threading
import weakref
from collections.abc import Callable
from functools import partial
from typing import TYPE_CHECKING

from IPython.display import display

from workbench.distributed.cluster import Cluster, local_clusters
from workbench.jupyter.widgets.background import Background
from workbench.jupyter.widgets.output import Forms
from workbench.jupyter.widgets.view import View, describe_error, require, synced_document
from workbench.views.cluster import State, cluster_document

if TYPE_CHECKING:
    from workbench.distributed.cluster import Parts

_SECONDS_BETWEEN_LOOKS = 0.5


class ClusterWidget(View):
    """Start and stop a local cluster, and watch its tasks and sessions. Given one, it shows that.

    >>> widget = wb.ClusterWidget()
    >>> widget.cluster is None  # until Start is pressed
    True
    >>> widget.close()
    """

    _cluster_document = synced_document()

    def __init__(self, cluster: Cluster | None = None) -> None:
        if cluster is not None:
            require(cluster, Cluster, "A ClusterWidget's cluster")
        self._lock = threading.RLock()
        self._cluster, self._startable = cluster, cluster is None
        self._changing: State | None = None
        self._problem: str | None = None
        self._background = Background()
        super().__init__("cluster")
        self._catch_up()
        self._start_watching()

    @property
    def cluster(self) -> Cluster | None:
        """The cluster, while it is running."""
        cluster = self._cluster
        return None if cluster is None or cluster._parts.closed.is_set() else cluster

    def close(self) -> None:
        """Stop the cluster if the widget started it, and leave the page."""
        self._watching.stop_and_wait()
        self._background.wait()
        if self._startable and self._cluster is not None:
            self._cluster.close()
            self._catch_up()
        super().close()

    def __repr__(self) -> str:
        return super().__repr__() if self._cluster is None else repr(self._cluster)

    def _start_watching(self) -> None:
        self._watching = Background()
        self._watching.start(partial(_watch, weakref.ref(self), self._watching.stopping))

    def _let_go(self) -> None:
        """The cluster goes on, since sessions may be using it."""
        self._watching.stopping.set()
        super()._let_go()

    def _current_forms(self) -> Forms:
        if self._watching.stopping.is_set() and self.comm is not None:
            self._start_watching()
        return super()._current_forms()

    def _others(self) -> "list[Parts]":
        """A cell that is run again leaves its old cluster running, with no button to stop it."""
        ours = self._cluster and self._cluster._parts
        return [parts for parts in local_clusters() if parts is not ours]

    def _catch_up(self) -> None:
        with self._lock:
            state = self._changing or ("stopped" if self.cluster is None else "running")
            is_idle = self._changing is None and (self._startable or state == "running")
            self._cluster_document = cluster_document(
                self.cluster,
                state,
                self._startable,
                len(self._others()) if is_idle else 0,
                self._problem,
            )

    # Commands from the page. Each takes seconds, which the kernel cannot spare.

    def _on_start(self, tasks: int, emulate: bool) -> None:
        def start() -> None:
            self._cluster = Cluster(tasks=tasks, emulate=emulate)

        if self._startable and self.cluster is None:
            self._change("starting", start)

    def _on_stop(self) -> None:
        if cluster := self.cluster:
            self._change("stopping", cluster.close)

    def _on_stop_others(self) -> None:
        def stop() -> None:
            for parts in self._others():
                parts.close()

        self._change("stopping others", stop)

    def _change(self, state: State, action: Callable[[], None]) -> None:
        def job() -> None:
            try:
                action()
            except Exception as error:
                self._problem = describe_error(error)
            finally:
                self._changing = None
                self._catch_up()

        with self._lock:
            if self._changing is None:  # a double click starts one cluster
                self._changing, self._problem = state, None
                self._catch_up()
                self._background.start(job)


def _watch(reference: "weakref.ref[ClusterWidget]", stopping: threading.Event) -> None:
    """Sessions come from any client, and a count of steps changes too often to announce."""
    over = False
    while not (over or stopping.wait(_SECONDS_BETWEEN_LOOKS)) and (widget := reference()):
        over = not widget._startable and widget.cluster is None
        widget._catch_up()
        del widget  # so that it can be collected meanwhile


def show_cluster(cluster: Cluster) -> None:
    """However often a cluster is shown, it has one widget."""
    if cluster._view is None or cluster._view.comm is None:
        cluster._view = ClusterWidget(cluster)
    display(cluster._view)  # type: ignore[no-untyped-call]
