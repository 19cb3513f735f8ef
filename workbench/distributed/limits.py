"""What one server lets its clients ask for. docs/clusters.md lists these."""

from dataclasses import dataclass

from workbench.errors import InvalidArgumentError

MAX_MESSAGE_BYTES = 256 * 2**20
PROTOBUF_LIMIT = 2**31 - 1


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
        for name, value in vars(self).items():
            if not 0 < value <= PROTOBUF_LIMIT:
                raise InvalidArgumentError(
                    f"The limit on {name.replace('_', ' ')} must be above 0 and at most "
                    f"{PROTOBUF_LIMIT:,}, not {value}."
                )
