"""Device names: requests, in which any part may be open, and the names of real devices."""

import re
from collections.abc import Iterable
from functools import lru_cache
from typing import NamedTuple, Self

from workbench.errors import InvalidArgumentError

_PART = re.compile(
    r"job:(?P<job>[a-z]\w*|\*)"
    r"|replica:(?P<replica>\d{1,9}|\*)"
    r"|task:(?P<task>\d{1,9}|\*)"
    r"|(?P<full>device:)?(?P<type>[a-z]\w*|\*)(?::(?P<number>\d{1,9}|\*))?",
    re.IGNORECASE | re.ASCII,
)
_SHORT = {"CPU", "GPU", "CUDA"}
"""The types that need no "device:" before them. Another bare word is more likely a slip."""


class DeviceSpec(NamedTuple):
    """The parts of `/job:NAME/replica:N/task:N/device:TYPE:N`. None leaves a part open."""

    job: str | None = None
    replica: int | None = None
    task: int | None = None
    type: str | None = None
    number: int | None = None

    def __str__(self) -> str:
        parts = ("job", self.job), ("replica", self.replica), ("task", self.task)
        text = "".join(f"/{key}:{value}" for key, value in parts if value is not None)
        if self.type is None and self.number is None:
            return text
        return f"{text}/device:{self.type or '*'}:{'*' if self.number is None else self.number}"

    def agrees_with(self, other: "DeviceSpec") -> bool:
        """Whether one device could meet both."""
        return all(a is None or b is None or a == b for a, b in zip(self, other, strict=True))

    def overridden_by(self, other: "DeviceSpec") -> "DeviceSpec":
        return self._replace(**{k: v for k, v in other._asdict().items() if v is not None})

    def on_any_device(self) -> "DeviceSpec":
        """What soft placement keeps of a request: its job, replica and task."""
        return self._replace(type=None, number=None)


@lru_cache(maxsize=1024)
def parse_device(name: str) -> DeviceSpec:
    """Read a device name, in full or as people type it.

    A file may name a device in any way. Such a name stands for a type that no session has.

    >>> str(parse_device("cuda:1")), str(parse_device("/job:worker/GPU"))
    ('/device:GPU:1', '/job:worker/device:GPU:*')
    """
    spec = _parse(name)
    return DeviceSpec(type=name) if spec is None else spec


def full_form(name: str) -> str:
    """The form that nodes store, or `name` itself if it follows no rule."""
    spec = _parse(name)
    return name if spec is None else str(spec)


@lru_cache(maxsize=1024)
def _parse(name: str) -> DeviceSpec | None:
    parts: dict[str, str] = {}
    for text in filter(None, name.strip().split("/")):
        match = _PART.fullmatch(text)
        found = {key: value for key, value in match.groupdict().items() if value} if match else {}
        if "type" in found and not (found.pop("full", "") or found["type"].upper() in _SHORT):
            return None
        if not found or found.keys() & parts.keys():
            return None
        parts |= found
    given = {key: value for key, value in parts.items() if value != "*"}
    replica, task, number = (
        int(given[key]) if key in given else None for key in ("replica", "task", "number")
    )
    kind = given["type"].upper() if "type" in given else None
    return DeviceSpec(given.get("job"), replica, task, "GPU" if kind == "CUDA" else kind, number)


def allow_short_name(kind: str) -> None:
    """From now on "npu:0" is a name too, for the type "NPU"."""
    _SHORT.add(kind)
    _parse.cache_clear()
    parse_device.cache_clear()


def as_request(device: str | None) -> DeviceSpec:
    if device is not None and not isinstance(device, str):
        raise InvalidArgumentError(f"A device is named by a string like 'gpu:0', not {device!r}.")
    if (spec := _parse(str(device or ""))) is None:
        raise InvalidArgumentError(
            f"{device!r} is not a device name. Write 'cpu:0', 'gpu:0', or parts of "
            "'/job:NAME/replica:N/task:N/device:TYPE:N'."
        )
    return spec


class DeviceInfo(str):
    """A device's full name, which also knows what kind of device it names.

    >>> DeviceInfo("/job:worker/replica:0/task:1/device:GPU:0", emulated=True).label
    'task 1 GPU:0 (emulated)'
    """

    emulated: bool
    _only_task: bool
    """Whether its session has no other task, so that people need not be told which it is on."""

    def __new__(cls, name: str, emulated: bool = False, only_task: bool = False) -> Self:
        self = super().__new__(cls, name)
        self.emulated, self._only_task = emulated, only_task
        return self

    @property
    def name(self) -> str:
        return str(self)

    @property
    def type(self) -> str:
        return parse_device(self.name).type or ""

    @property
    def number(self) -> int:
        return parse_device(self.name).number or 0

    @property
    def task(self) -> int | None:
        """The number of its task, or None where there is only one."""
        spec = parse_device(self.name)
        return None if self._only_task or spec.job == "localhost" else spec.task

    @property
    def short_name(self) -> str:
        """The least that `wb.device` needs to find it, such as "GPU:0" or "task:1/GPU:0"."""
        return ("" if self.task is None else f"task:{self.task}/") + f"{self.type}:{self.number}"

    @property
    def label(self) -> str:
        """The name for people, such as "GPU:0 (emulated)" or "task 1 CPU:0"."""
        task = "" if self.task is None else f"task {self.task} "
        return f"{task}{self.type}:{self.number}" + (" (emulated)" if self.emulated else "")


def is_only_task(device: DeviceInfo) -> bool:
    """Whether the device's session has no other task."""
    return device._only_task


def info_of(device: str) -> DeviceInfo:
    """A placed node's `device`, for the type checker: before placing, that is only a request."""
    assert isinstance(device, DeviceInfo), "the placer gives every node a device"
    return device


def session_devices(devices: Iterable[tuple[str, bool]]) -> tuple[DeviceInfo, ...]:
    """All the devices of one session, from each one's full name and whether it is emulated.

    >>> [d.label for d in session_devices([("/job:worker/task:0/device:CPU:0", False)])]
    ['CPU:0']
    """
    emulated = dict(devices)
    only_task = len({parse_device(name).on_any_device() for name in emulated}) == 1
    return tuple(DeviceInfo(name, emulated[name], only_task) for name in emulated)
