"""What one server lets its clients ask for. docs/limits.md lists these."""

from collections.abc import Iterable
from dataclasses import dataclass

from workbench.base.units import format_bytes
from workbench.errors import InvalidArgumentError, ResourceExhaustedError

MAX_MESSAGE_BYTES = 256 * 2**20
PROTOBUF_LIMIT = 2**31 - 1
_MAX_SETTING = 10**9  # as seconds, over 30 years, and a time that a lock can still wait for


@dataclass(frozen=True)
class Limits:
    message_bytes: int = MAX_MESSAGE_BYTES
    """For a request, for its tensors once they are expanded, and for a step's results."""
    sessions: int = 1000
    callables: int = 1000
    """For each session."""
    idle_seconds: float = 3600
    """A session that nobody has used for so long is closed."""

    def __post_init__(self) -> None:
        if not 0 < self.message_bytes <= PROTOBUF_LIMIT:
            raise InvalidArgumentError(
                "The limit on a message must be above 0 and under 2,048 MiB, which is protobuf's "
                f"own, not {self.message_bytes / 2**20:g} MiB."
            )
        for name in ("sessions", "callables", "idle_seconds"):
            if not 0 < (value := getattr(self, name)) <= _MAX_SETTING:
                raise InvalidArgumentError(
                    f"The limit on {name.replace('_', ' ')} must be above 0 and at most "
                    f"{_MAX_SETTING:,}, not {value}."
                )

    def check_size(self, what: str, sizes: Iterable[int]) -> None:
        if (total := sum(sizes)) > self.message_bytes:
            raise ResourceExhaustedError(
                f"The {what} take {format_bytes(min(total, 2**80))}, and this server's limit for "
                f"one call is {format_bytes(self.message_bytes)}. Use several calls, or raise "
                "--max-message-mib."
            )
