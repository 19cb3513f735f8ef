"""A real Jupyter server with only our extension, on loopback, on a thread of this process."""

import asyncio
import http.client
import json
import queue
import threading
from urllib.parse import quote

import pytest
from jupyter_server.auth import Authorizer
from jupyter_server.serverapp import ServerApp
from tornado.httpserver import HTTPServer
from tornado.testing import bind_unused_port

import workbench.jupyter.server

TOKEN = "only-for-these-tests"


class Guard(Authorizer):
    forbidden = frozenset()

    def is_authorized(self, handler, user, action, resource):
        return (action, resource) not in self.forbidden


class QuietServer(ServerApp):
    def init_signal(self):
        pass

    def init_logging(self):
        pass

    def init_resources(self):
        pass


class Client:
    def __init__(self, app, port):
        self.app, self._port = app, port

    def __call__(self, method, route, token=TOKEN, **body):
        """The status and the answer."""
        connection = http.client.HTTPConnection("127.0.0.1", self._port, timeout=30)
        headers = {"Authorization": f"token {token}"} if token else {}
        address = f"/user/ada/workbench/api/{quote(route)}"
        connection.request(method, address, json.dumps(body) if body else None, headers)
        with connection.getresponse() as response:
            status, answer = response.status, json.load(response)
        connection.close()
        return status, answer


@pytest.fixture(scope="session")
def shared_server(tmp_path_factory):
    home, started = tmp_path_factory.mktemp("server"), queue.Queue()

    async def serve():
        app = QuietServer(
            base_url="/user/ada/", root_dir=str(home), authorizer_class=Guard, cookie_secret=b"c"
        )
        app.config.IdentityProvider.token = TOKEN
        app.initialize([], find_extensions=False, new_httpserver=False)
        workbench.jupyter.server._load_jupyter_server_extension(app)
        listener, port = bind_unused_port()
        server, stop = HTTPServer(app.web_app), asyncio.Event()
        server.add_sockets([listener])
        started.put((Client(app, port), asyncio.get_running_loop(), stop))
        await stop.wait()
        server.stop()

    thread = threading.Thread(target=lambda: asyncio.run(serve()), daemon=True)
    with pytest.MonkeyPatch.context() as patch:
        for folder in ("CONFIG", "DATA", "RUNTIME"):
            patch.setenv(f"JUPYTER_{folder}_DIR", str(home / folder))
        thread.start()
        client, loop, stop = started.get(timeout=30)
    yield client
    loop.call_soon_threadsafe(stop.set)
    thread.join()


@pytest.fixture
def root(tmp_path):
    (tmp_path / "root").mkdir()
    return tmp_path / "root"


@pytest.fixture
def ask(shared_server, root):
    shared_server.app.contents_manager.root_dir = str(root)
    shared_server.app.authorizer.forbidden = frozenset()
    return shared_server
