"""The Jupyter server extension: it opens and saves graph and trace files, with no kernel."""

from typing import Any


def _jupyter_server_extension_points() -> list[dict[str, str]]:
    return [{"module": __name__}]


def _load_jupyter_server_extension(server: Any) -> None:
    pass
