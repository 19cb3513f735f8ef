"""The Jupyter server extension: it reads and edits graph and trace files, with no kernel.

Files are reached only through Jupyter's contents manager, so its root folder, its hidden files and
its other kinds of storage all hold. `extension/src/lab/server.ts` is the client.

handlers       the routes, and their way to the files
files          what a file holds, and the open editors
installation   for the command line too: where the lessons and the extensions are
"""

from typing import Any


def _jupyter_server_extension_points() -> list[dict[str, str]]:
    return [{"module": __name__}]


def _load_jupyter_server_extension(server: Any) -> None:
    from workbench.jupyter.server.handlers import routes

    server.web_app.add_handlers(".*$", routes(server.web_app.settings["base_url"]))
