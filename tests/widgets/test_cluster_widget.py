"""The cluster's widget, driven by the commands that its page sends."""

import json
from contextlib import closing

import psutil
import pytest

import workbench as wb
from tests.support.outputs import PICTURE, unpack
from workbench.errors import InvalidArgumentError
from workbench.views.cluster import MAX_SESSIONS


def constant():
    with wb.Graph() as g:
        wb.constant(7, name="seven")
    return g


def descendants():
    return set(psutil.Process().children(recursive=True))


def is_alive(process):
    try:
        return process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def test_start_makes_one_cluster_on_loopback_which_a_later_widget_can_end(
    press, until, monkeypatch
):
    monkeypatch.setattr("workbench.distributed.cluster._running", {})  # spare other tests' clusters
    before = descendants()
    with closing(wb.ClusterWidget()) as widget, closing(wb.ClusterWidget()) as later:
        press(widget, "start", tasks=1, emulate=True, wait=False)
        assert widget._cluster_document["state"] == "starting"
        press(widget, "start", tasks=2, emulate=False)  # a second click
        (task,) = widget._cluster_document["tasks"]
        assert [device["label"] for device in task["devices"]] == ["CPU:0", "GPU:0 (emulated)"]
        assert task["address"].startswith("tls://127.0.0.1:")
        started = descendants() - before
        sockets = [socket for process in started for socket in process.net_connections()]
        assert {socket.laddr.ip for socket in sockets} == {"127.0.0.1"}
        assert wb.Session(constant(), widget.cluster.target).run("seven") == 7

        until(later, "cluster", lambda shown: shown["others"] == 1)
        assert widget._cluster_document["others"] == 0
        press(later, "stop_others")
        assert list(filter(is_alive, started)) == []
        assert widget.cluster is None
        until(widget, "cluster", lambda shown: shown["state"] == "stopped")


def test_a_start_that_fails_says_why(press):
    with closing(wb.ClusterWidget()) as widget:
        press(widget, "start", tasks=0, emulate=False)
        shown = widget._cluster_document
        assert shown["state"] == "stopped"
        assert "tasks must be a whole number from 1 to 64" in shown["problem"]
        assert "No cluster is running" in widget._repr_mimebundle_()[0][PICTURE]


def test_the_newest_sessions_are_listed_without_their_handles(cluster, press, until):
    with wb.Cluster(cluster.dask.client, gpus=0) as ours, closing(wb.ClusterWidget(ours)) as widget:
        sessions = [wb.Session(constant(), ours.target) for _ in range(MAX_SESSIONS + 2)]
        for _ in range(3):
            sessions[-1].run("seven")
        sessions[0].close()
        newest = {"number": len(sessions), "nodes": 1, "version": 1, "steps": 3}
        shown = until(
            widget,
            "cluster",
            lambda shown: shown["total"] == len(sessions) - 1 and newest in shown["sessions"],
        )
        assert [session["number"] for session in shown["sessions"]] == [*range(14, 2, -1)]
        assert {task["address"] for task in shown["tasks"]} == set(ours.client.nthreads())

        data, _ = widget._repr_mimebundle_()
        assert "A cluster of 2 tasks, with 13 sessions" in data[PICTURE]
        saved = json.dumps([unpack(data), data])
        assert not any(session.handle in saved for session in ours._server.sessions())

        press(widget, "stop")
        press(widget, "start", tasks=1, emulate=False)  # the user's name for it would be stale
        assert (widget._cluster_document["state"], repr(ours)) == ("stopped", "<closed Cluster>")


def test_closing_a_widget_spares_a_cluster_that_it_was_given(cluster):
    with wb.Cluster(cluster.dask.client, gpus=0) as ours:
        wb.ClusterWidget(ours).close()
        assert wb.Session(constant(), ours.target).run("seven") == 7


def test_only_a_cluster_can_be_shown():
    with pytest.raises(InvalidArgumentError, match=r"must be a wb\.Cluster"):
        wb.ClusterWidget(2)
