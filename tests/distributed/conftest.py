import socket

import pytest


@pytest.fixture
def nobody(monkeypatch):
    """An address that is bound but not listening, so the port is nobody else's."""
    monkeypatch.setattr("workbench.cli.serve._SECONDS_TO_CONNECT", 0.2)
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield f"127.0.0.1:{held.getsockname()[1]}"
