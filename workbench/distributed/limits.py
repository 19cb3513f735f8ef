"""What one server lets its clients ask for. docs/limits.md lists these."""

from dataclasses import dataclass

from workbench.errors import InvalidArgumentError

MAX_MESSAGE_BYTES = 256 * 2**20
PROTOBUF_LIMIT = 2**31 - 1
_MOST = 10**9  # as seconds, over 30 years, and a time that a lock can still wait for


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
            if not 0 < (value := getattr(self, name)) <= _MOST:
                raise InvalidArgumentError(
                    f"The limit on {name.replace('_', ' ')} must be above 0 and at most "
                    f"{_MOST:,}, not {value}."
                )
