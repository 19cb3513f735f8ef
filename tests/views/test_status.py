"""The side panel's document."""

import gc
import json

import numpy as np

import workbench as wb
from workbench.api.session import open_sessions
from workbench.jupyter.status import status_document


def test_variables_are_counted_on_their_device():
    with wb.Graph() as g, wb.device("gpu:0"):
        weights = wb.variable(np.zeros(250, "float32"))
    with wb.Session(g, emulate=True) as session:
        session.run(weights)
        status = json.loads(json.dumps(status_document({"s": session, "_3": session})))
    newest = status["sessions"][0]
    assert (newest["names"], newest["constantBytes"]) == (["s"], 1000)
    held = {device["name"]: device["variableBytes"] for device in newest["devices"]}
    assert (held["CPU:0"], held["GPU:0"]) == (0, 1000)


def test_closed_and_forgotten_sessions_are_not_listed():
    before = set(open_sessions())
    closed, forgotten = wb.Session(wb.Graph()), wb.Session(wb.Graph())
    assert len(set(open_sessions()) - before) == 2
    closed.close()
    del forgotten
    gc.collect()
    assert set(open_sessions()) <= before
