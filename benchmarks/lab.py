"""One JupyterLab on loopback and one Chromium, for the browser tests and the views' benchmark."""

import json
import os
import re
import secrets
import shutil
import socket
import subprocess
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import urlsplit

from playwright.sync_api import Locator, Page, Route, sync_playwright

from workbench.jupyter.models.cell_record import KEY, CellRecord

ROOT = Path(__file__).parents[1]
PATIENCE_MS = 60_000
CHROMIUM_FLAGS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
    "--no-first-run",
]
SETTINGS = {
    "apputils-extension/notification": {"fetchNews": "false"},
    # Every cell is then in the page, whether or not it is scrolled into view.
    "notebook-extension/tracker": {"windowingMode": "none"},
}
BASE_URL = "/user/ada/"  # as on JupyterHub and Binder
NOTEBOOK = "jupyterapp.shell.currentWidget"


class Lab:
    """A page with JupyterLab in it, and a record of its traffic and errors."""

    def __init__(self, page: Page, url: str, folder: Path) -> None:
        self.page, self.folder = page, folder
        self.outside_requests: list[str] = []
        self.errors: list[str] = []
        self.bundles_received = 0
        self.base = f"http://{urlsplit(url).netloc}{BASE_URL}"
        # An address that forgets the base URL is outside too: a hub would not pass it on.
        page.route(re.compile(f"^(?!{re.escape(self.base)}|blob:)"), self._refuse)
        page.on("websocket", lambda opened: opened.on("framereceived", self._count_bundle))
        page.on("pageerror", lambda error: self.errors.append(error.stack or error.message))
        page.goto(url)
        page.wait_for_function("window.jupyterapp?.restored.then(() => true)")
        page.locator("#jupyterlab-splash").wait_for(state="detached")
        page.evaluate("jupyterapp.shell.collapseLeft()")

    def _refuse(self, route: Route) -> None:
        self.outside_requests.append(route.request.url)
        route.abort()

    def _count_bundle(self, frame: str | bytes) -> None:
        self.bundles_received += isinstance(frame, bytes) and b'"type": "bundle"' in frame

    def command(self, name: str, **arguments: object) -> None:
        script = "async ([name, args]) => { await jupyterapp.commands.execute(name, args) }"
        self.page.evaluate(script, [name, arguments])

    def open(self, name: str) -> None:
        self.command("docmanager:open", path=name)
        self.page.wait_for_function(
            f"name => {NOTEBOOK}?.context?.path === name"
            f" && {NOTEBOOK}.sessionContext.session?.kernel?.status === 'idle'",
            arg=name,
        )

    def run_all(self) -> None:
        self.command("notebook:run-all-cells")
        errors = self.notebook.locator("[data-mime-type='application/vnd.jupyter.stderr']")
        assert errors.all_inner_texts() == []

    def run(self, source: str) -> None:
        """Make `source` the only cell of a scratch notebook, and run it with no hand work."""
        if self.page.evaluate(f"{NOTEBOOK}?.context?.path") != "scratch.ipynb":
            self.open("scratch.ipynb")
        cell = f"{NOTEBOOK}.model.cells.get(0).sharedModel"
        blank = CellRecord("", None).metadata()
        self.page.evaluate(f"source => {cell}.setSource(source)", source)
        self.page.evaluate(f"blank => {cell}.setMetadata('{KEY}', blank)", blank)
        self.run_all()

    def python(self, expression: str) -> str:
        """The repr of an expression, evaluated in the open notebook's kernel."""
        reply = self.page.evaluate(
            f"async value => (await {NOTEBOOK}.sessionContext.session.kernel.requestExecute("
            "{code: '', silent: true, user_expressions: {value}}).done).content",
            expression,
        )["user_expressions"]["value"]
        assert reply["status"] == "ok", reply
        return str(reply["data"]["text/plain"])

    def hurry_play(self) -> None:
        """Play pauses for four seconds in all, so that a person can follow it."""
        module = (
            "__import__('importlib').import_module('workbench.jupyter.widgets.power_iteration')"
        )
        self.python(f"setattr({module}, '_FIRST_PAUSE', {module}._FIRST_PAUSE / 30)")

    @property
    def notebook(self) -> Locator:
        return self.page.locator("id=" + self.page.evaluate(f"{NOTEBOOK}.id"))

    def view(self, kind: str) -> Locator:
        return self.notebook.locator(f".wb-root[data-view='{kind}']")

    def click_centre(self, locator: Locator) -> None:
        """Click where an element is drawn, whichever element handles the mouse there."""
        locator.scroll_into_view_if_needed()
        box = locator.bounding_box()
        assert box is not None
        self.page.mouse.click(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)


@contextmanager
def jupyter_server(home: Path) -> Iterator[tuple[str, Path]]:
    """Yields the address of a JupyterLab that keeps all its files under `home`, and its folder."""
    folder = home / "notebooks"
    shutil.copytree(ROOT / "notebooks", folder)
    cell = {"cell_type": "code", "id": "only", "source": "", "metadata": {}, "outputs": []}
    scratch = {
        "nbformat": 4,
        "nbformat_minor": 5,
        "metadata": {"kernelspec": {"name": "python3", "display_name": "Python 3"}},
        "cells": [cell | {"execution_count": None}],
    }
    (folder / "scratch.ipynb").write_text(json.dumps(scratch))
    for plugin, values in SETTINGS.items():
        path = home / "config/lab/user-settings/@jupyterlab" / f"{plugin}.jupyterlab-settings"
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(json.dumps(values))

    token = secrets.token_hex(16)
    environment = os.environ | {
        "JUPYTER_CONFIG_DIR": str(home / "config"),
        "JUPYTER_DATA_DIR": str(home / "data"),
        "JUPYTER_RUNTIME_DIR": str(home / "runtime"),
        "IPYTHONDIR": str(home / "ipython"),
        "JUPYTER_TOKEN": token,
    }
    command = [
        *(sys.executable, "-m", "jupyterlab", "--no-browser", "--allow-root"),
        *("--ip=127.0.0.1", f"--port={_free_port()}", f"--ServerApp.root_dir={folder}"),
        f"--ServerApp.base_url={BASE_URL}",
        "--LabApp.expose_app_in_browser=True",
        "--JupyterNotebookApp.expose_app_in_browser=True",
        "--LabApp.news_url=",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        "--LabApp.extension_manager=readonly",
    ]
    log = home / "server.log"
    with log.open("w") as output:
        server = subprocess.Popen(command, env=environment, stdout=output, stderr=output)
    try:
        base = f"http://127.0.0.1:{_port(server, home, log)}{BASE_URL}"
        yield f"{base}lab?reset&token={token}", folder
    finally:
        server.terminate()
        try:
            server.wait(30)
        except subprocess.TimeoutExpired:
            server.kill()


def _free_port() -> int:
    """For Jupyter to try first. Given port 0, an older one does not tell which it got."""
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return int(probe.getsockname()[1])


def _port(server: subprocess.Popen[bytes], home: Path, log: Path) -> int:
    deadline = time.monotonic() + PATIENCE_MS / 1000
    while server.poll() is None and time.monotonic() < deadline:
        try:
            about = json.loads((home / f"runtime/jpserver-{server.pid}.json").read_text())
            return int(about["port"])
        except (FileNotFoundError, json.JSONDecodeError):
            time.sleep(0.05)
    raise RuntimeError(f"JupyterLab did not start:\n{log.read_text()}")


def find_chromium() -> str:
    """Its path. A LookupError says what is missing to drive the views."""
    found = filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"]))
    if (path := next(found, None)) is None:
        raise LookupError("No Chromium on PATH.")
    if not (ROOT / "workbench/static/views.js").exists():
        raise LookupError("The views are not built: run 'make setup'.")
    return path


@contextmanager
def open_lab(chromium: str, home: Path) -> Iterator[Lab]:
    with (
        jupyter_server(home) as (url, folder),
        sync_playwright() as playwright,
        playwright.chromium.launch(executable_path=chromium, args=CHROMIUM_FLAGS) as browser,
    ):
        window = browser.new_context(viewport={"width": 1090, "height": 1000})  # 900-pixel outputs
        window.set_default_timeout(PATIENCE_MS)
        yield Lab(window.new_page(), url, folder)
