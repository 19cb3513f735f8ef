"""Starts and stops a local cluster, and lists its tasks and sessions."""

import threading
import weakref
from collections.abc import Callable
from functools import partial

from IPython.display import display

from workbench.distributed.cluster import Cluster, Parts, local_clusters, parts_of
from workbench.jupyter.models.base import Background, Model, describe_error, require
from workbench.jupyter.widgets.view import View
from workbench.views.cluster import cluster_document
from workbench.views.documents.controls import ClusterState

_SECONDS_BETWEEN_LOOKS = 0.5
_widgets: "weakref.WeakValueDictionary[int, ClusterWidget]" = weakref.WeakValueDictionary()
"""By the id of the cluster that each shows, and keeps alive."""


class ClusterWidget(View):
    """Start and stop a local cluster, and watch its tasks and sessions. Given one, it shows that.

    >>> widget = wb.ClusterWidget()
    >>> widget.cluster is None  # until Start is pressed
    True
    >>> widget.close()
    """

    _model: "_ClusterModel"

    def __init__(self, cluster: Cluster | None = None) -> None:
        if cluster is not None:
            require(cluster, Cluster, "A ClusterWidget's cluster")
        super().__init__(_ClusterModel(cluster))

    @property
    def cluster(self) -> Cluster | None:
        """The cluster, while it is running."""
        return self._model.running()

    def __repr__(self) -> str:
        return super().__repr__() if self._model.cluster is None else repr(self._model.cluster)


class _ClusterModel(Model):
    def __init__(self, cluster: Cluster | None) -> None:
        super().__init__("cluster")
        self.cluster, self._startable = cluster, cluster is None
        self._changing: ClusterState | None = None
        self._problem: str | None = None
        self.commands = {"start": self._start, "stop": self._stop, "stop_others": self._stop_others}
        self.catch_up()
        self._start_watching()

    def running(self) -> Cluster | None:
        cluster = self.cluster
        return None if cluster is None or parts_of(cluster).closed.is_set() else cluster

    def close(self) -> None:
        self._watching.stop_and_wait()
        self.background.wait()
        if self._startable and self.cluster is not None:
            self.cluster.close()
            self.catch_up()

    def set_shown(self, is_shown: bool) -> None:
        """Without an output the cluster goes on, since sessions may be using it."""
        if not is_shown:
            self._watching.stopping.set()
        elif self._watching.stopping.is_set():
            self._start_watching()

    def _start_watching(self) -> None:
        self._watching = Background()
        self._watching.start(partial(_watch, weakref.ref(self), self._watching.stopping))

    def _others(self) -> list[Parts]:
        """The kernel's other clusters, such as one from an earlier run of this widget's cell."""
        ours = self.cluster and parts_of(self.cluster)
        return [parts for parts in local_clusters() if parts is not ours]

    def catch_up(self) -> None:
        with self.lock:
            state = self._changing or ("stopped" if self.running() is None else "running")
            is_idle = self._changing is None and (self._startable or state == "running")
            others = len(self._others()) if is_idle else 0
            shown = cluster_document(self.running(), state, self._startable, others, self._problem)
            self.show("cluster", shown)

    # Commands from the page. Each takes seconds, which the kernel cannot spare.

    def _start(self, tasks: int, emulate: bool) -> None:
        def start() -> None:
            self.cluster = Cluster(tasks=tasks, emulate=emulate)

        if self._startable and self.running() is None:
            self._change("starting", start)

    def _stop(self) -> None:
        if cluster := self.running():
            self._change("stopping", cluster.close)

    def _stop_others(self) -> None:
        def stop() -> None:
            for parts in self._others():
                parts.close()

        self._change("stopping others", stop)

    def _change(self, state: ClusterState, action: Callable[[], None]) -> None:
        def job() -> None:
            try:
                action()
            except Exception as error:
                self._problem = describe_error(error)
            finally:
                self._changing = None
                self.catch_up()

        with self.lock:
            if self._changing is None:  # a double click starts one cluster
                self._changing, self._problem = state, None
                self.catch_up()
                self.background.start(job)


def _watch(reference: weakref.ref[_ClusterModel], stopping: threading.Event) -> None:
    """Redraw twice a second, since a cluster does not announce its sessions or their steps."""
    over = False
    while not (over or stopping.wait(_SECONDS_BETWEEN_LOOKS)) and (model := reference()):
        over = not model._startable and model.running() is None
        model.catch_up()
        del model  # so that it can be collected meanwhile


def show_cluster(cluster: Cluster) -> None:
    """However often a cluster is shown, it has one widget."""
    if (widget := _widgets.get(id(cluster))) is None or widget.comm is None:
        widget = _widgets[id(cluster)] = ClusterWidget(cluster)
    display(widget)  # type: ignore[no-untyped-call]
