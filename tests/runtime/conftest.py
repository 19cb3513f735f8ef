"""Every test of a Session here runs twice: in this process, and over gRPC."""

import functools

import pytest

import workbench as wb


@pytest.fixture(params=["local", "remote"])
def where(request, monkeypatch):
    """For "remote", `wb.Session` goes to a server. That is in this process, so it sees patches."""
    if request.param == "remote":
        target = request.getfixturevalue("server").target
        monkeypatch.setattr(wb, "Session", functools.partial(wb.Session, target=target))
    return request.param
