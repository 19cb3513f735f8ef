"""The routes. Each needs a logged-in user whom Jupyter's authorizer lets at the contents."""

import asyncio
import base64
import itertools
import json
import posixpath
from collections.abc import Callable, Mapping
from concurrent.futures import ThreadPoolExecutor
from typing import Any, TypeVar

from jupyter_core.utils import ensure_async
from jupyter_server.auth.decorator import authorized
from jupyter_server.base.handlers import APIHandler
from jupyter_server.utils import url_path_join
from tornado.web import HTTPError, authenticated

from workbench import errors
from workbench.jupyter.server.files import Editors, GraphFile, in_the_form_of_its_name, view_file
from workbench.jupyter.server.installation import find_lessons

T = TypeVar("T")

MAX_FILE_BYTES = 100_000_000
"""The server is shared by all of a user's notebooks, and holds a file several times over."""
LESSONS_FOLDER = "workbench-notebooks"
_STATUSES = {
    errors.NotFoundError: 404,
    errors.PermissionDeniedError: 403,
    errors.ResourceExhaustedError: 413,
}


def routes(base_url: str) -> list[Any]:
    shared = {"editors": Editors(), "workers": ThreadPoolExecutor(2, "workbench")}
    handlers = {
        "files/(.+)": _File,
        "copies/(.+)": _Copy,
        "conversions/(.+)": _Conversion,
        "editors": _NewEditor,
        "editors/([0-9a-f]+)": _Editor,
        "lessons": _Lessons,
    }
    prefix = url_path_join(base_url, "workbench/api")
    return [(f"{prefix}/{route}", handler, shared) for route, handler in handlers.items()]


class _Contents:
    """Bytes in and out of a Jupyter contents manager, whether or not it is asynchronous."""

    def __init__(self, manager: Any) -> None:
        self._manager = manager

    async def read(self, path: str) -> tuple[bytes, bool]:
        """A file's content, and whether it may be written."""
        missing = errors.NotFoundError("There is no such file. It may have been moved or deleted.")
        try:
            if await self._is_hidden(path):
                raise missing
            about = await ensure_async(self._manager.get(path, content=False))
            if about["type"] == "directory":
                raise errors.InvalidArgumentError("It is a folder. Open a file in it.")
            if (about.get("size") or 0) > MAX_FILE_BYTES:
                raise errors.ResourceExhaustedError(
                    f"It is over {MAX_FILE_BYTES // 10**6} MB, the most that opens without a "
                    "kernel. In a notebook, use wb.load_graph or wb.load_trace."
                )
            model = await ensure_async(self._manager.get(path, type="file", format="base64"))
        except HTTPError as error:
            raise missing if error.status_code == 404 else error from None
        return base64.b64decode(model["content"]), bool(model["writable"])

    async def exists(self, path: str) -> bool:
        return bool(await ensure_async(self._manager.exists(path)))

    async def create(self, path: str, content: bytes) -> None:
        encoded = base64.b64encode(content).decode()
        await self._save(path, {"type": "file", "format": "base64", "content": encoded})

    async def create_folder(self, path: str) -> None:
        await self._save(path, {"type": "directory"})

    async def _save(self, path: str, model: dict[str, str]) -> None:
        if await self._is_hidden(path):
            raise errors.PermissionDeniedError(
                "This server writes no hidden files. Use another folder."
            )
        await ensure_async(self._manager.save(model, path))

    async def _is_hidden(self, path: str) -> bool:
        manager = self._manager
        return not manager.allow_hidden and bool(await ensure_async(manager.is_hidden(path)))


class _Handler(APIHandler):
    auth_resource = "contents"

    def initialize(self, editors: Editors, workers: ThreadPoolExecutor) -> None:
        self.editors, self._workers = editors, workers
        self.contents = _Contents(self.contents_manager)

    async def aside(self, work: Callable[..., T], *arguments: Any) -> T:
        """Work on a thread, since the event loop also carries every kernel's messages."""
        return await asyncio.get_running_loop().run_in_executor(self._workers, work, *arguments)

    async def answer(self, value: Mapping[str, object]) -> None:
        await self.finish(await self.aside(json.dumps, value))

    def field(self, name: str, kind: type[T]) -> T:
        body = self.get_json_body()
        if not isinstance(body, dict) or not isinstance(value := body.get(name), kind):
            raise errors.InvalidArgumentError(f"The request needs {name!r}, a {kind.__name__}.")
        return value

    async def content(self) -> bytes:
        try:
            return await self.aside(base64.b64decode, self.field("content", str))
        except ValueError:
            raise errors.InvalidArgumentError("The content is not base64.") from None

    def write_error(self, status_code: int, **details: Any) -> None:
        error = details.get("exc_info", (None, None))[1]
        if not isinstance(error, errors.WorkbenchError):
            return super().write_error(status_code, **details)
        self.set_status(_STATUSES.get(type(error), 400))
        self.finish(json.dumps({"message": error.message}))

    def log_exception(self, kind: Any, error: Any, traceback: Any) -> None:
        if not isinstance(error, errors.WorkbenchError):  # a bad file is no fault of the server's
            super().log_exception(kind, error, traceback)


class _File(_Handler):
    @authenticated
    @authorized
    async def get(self, path: str) -> None:
        content, writable = await self.contents.read(path)
        await self.answer(await self.aside(view_file, path, content, writable))


class _Copy(_Handler):
    @authenticated
    @authorized  # to write
    @authorized(action="read")  # type: ignore[untyped-decorator]
    async def post(self, path: str) -> None:
        """Put a file's graph, and nothing else that it holds, in a new file beside it."""
        content, _ = await self.contents.read(path)
        file = await self.aside(GraphFile, path, content)
        stem, suffix = posixpath.splitext(path)[0], ".pbtxt" if file.text else ".pb"
        content = await self.aside(file.content)
        for number in itertools.chain([""], itertools.count(2)):
            if not await self.contents.exists(copy := f"{stem}-graph{number}{suffix}"):
                break
        await self.contents.create(copy, content)
        await self.answer({"path": copy})


class _Conversion(_Handler):
    @authenticated
    @authorized  # to write
    @authorized(action="read")  # type: ignore[untyped-decorator]
    async def post(self, path: str) -> None:
        """After Save As. A file that holds anything but the bytes just saved is left alone."""
        saved, (found, _) = await self.content(), await self.contents.read(path)
        if found == saved:
            wanted = await self.aside(in_the_form_of_its_name, path, saved)
            if wanted != saved:
                await self.contents.create(path, wanted)
        await self.answer({})


class _NewEditor(_Handler):
    @authenticated
    @authorized
    async def post(self) -> None:
        content = await self.content()
        await self.answer(await self.aside(self.editors.open, self.field("path", str), content))


class _Editor(_Handler):
    @authenticated
    @authorized
    async def post(self, key: str) -> None:
        await self.answer(await self.aside(self.editors.obey, key, self.field("command", dict)))

    @authenticated
    @authorized
    async def delete(self, key: str) -> None:
        self.editors.close(key)
        await self.answer({})


class _Lessons(_Handler):
    @authenticated
    @authorized
    async def post(self) -> None:
        """Copy each lesson that is lacking. What is there already belongs to the user."""
        lessons = find_lessons()
        # `workbench lab` has put them in the root already, though some may be gone.
        in_root = [await self.contents.exists(lesson.name) for lesson in lessons]
        folder = "" if any(in_root) else LESSONS_FOLDER
        if not await self.contents.exists(folder):
            await self.contents.create_folder(folder)
        paths = [posixpath.join(folder, lesson.name) for lesson in lessons]
        for lesson, path in zip(lessons, paths, strict=True):
            if not await self.contents.exists(path):
                await self.contents.create(path, await self.aside(lesson.read_bytes))
        await self.answer({"paths": paths})
