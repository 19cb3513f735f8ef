from typing import Any


def wider_types(node: Any) -> dict[str, Any]:
    return {}
