"""Bytes in and out of a Jupyter contents manager, whether or not it is asynchronous."""

import base64
from typing import Any

from jupyter_core.utils import ensure_async
from tornado.web import HTTPError

from workbench.errors import (
    InvalidArgumentError,
    NotFoundError,
    PermissionDeniedError,
    ResourceExhaustedError,
)

MAX_FILE_BYTES = 100_000_000
"""The server is shared by all of a user's notebooks, and holds a file several times over."""


class Contents:
    def __init__(self, manager: Any) -> None:
        self._manager = manager

    async def read(self, path: str) -> tuple[bytes, bool]:
        """A file's content, and whether it may be written."""
        missing = NotFoundError("There is no such file. It may have been moved or deleted.")
        try:
            if await self._is_hidden(path):
                raise missing
            about = await ensure_async(self._manager.get(path, content=False))
            if about["type"] == "directory":
                raise InvalidArgumentError("It is a folder. Open a file in it.")
            if (about.get("size") or 0) > MAX_FILE_BYTES:
                raise ResourceExhaustedError(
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
            raise PermissionDeniedError("This server writes no hidden files. Use another folder.")
        await ensure_async(self._manager.save(model, path))

    async def _is_hidden(self, path: str) -> bool:
        manager = self._manager
        return not manager.allow_hidden and bool(await ensure_async(manager.is_hidden(path)))
