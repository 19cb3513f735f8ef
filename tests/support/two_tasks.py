"""Sessions on the shared cluster's backend, with no gRPC in between."""

import pytest

from workbench.distributed.backend import SessionOptions
from workbench.runtime.arguments import resolve

TASKS = ("/task:0", "/task:1")


class OnTasks:
    def __init__(self, backend, graph, **options):
        self.graph, self.backend = graph, backend.open(graph, SessionOptions(**options))

    def request(self, fetches, feeds=(), targets=()):
        return resolve(self.graph, feeds, fetches, targets)

    def step(self, fetches, feeds=None, targets=(), **options):
        feeds = feeds or {}
        return self.backend.run(self.request(fetches, feeds, targets), [*feeds.values()], **options)

    def run(self, fetches, feeds=None):
        if isinstance(fetches, list):
            return self.step(fetches, feeds).values
        return self.step([fetches], feeds).values[0]


@pytest.fixture
def on_tasks(cluster):
    """Opens sessions, which are closed after the test."""
    sessions = []

    def open_session(graph, **options):
        sessions.append(OnTasks(cluster.backend, graph, **options))
        return sessions[-1]

    yield open_session
    for session in sessions:
        session.backend.close()
