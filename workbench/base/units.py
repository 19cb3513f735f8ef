"""Times, sizes, factors and lists of names as people read them."""

from collections.abc import Sequence

_NAMES_SHOWN = 3


def format_ns(ns: float) -> str:
    """
    >>> format_ns(1530), format_ns(999_999)
    ('1.53 µs', '1 ms')
    """
    return _scaled(ns, ("ns", "µs", "ms", "s"))


def format_share(share: float) -> str:
    """
    >>> format_share(0.5), format_share(0.004)
    ('50%', 'under 1%')
    """
    return "under 1%" if share < 0.01 else f"{share:.0%}"


def format_bytes(nbytes: float) -> str:
    """
    >>> format_bytes(8), format_bytes(16_800_000)
    ('8 B', '16.8 MB')
    """
    return _scaled(nbytes, ("B", "kB", "MB", "GB", "TB"))


def format_factor(factor: float) -> str:
    """
    >>> format_factor(3.354), format_factor(1.02), format_factor(1526.7)
    ('3.35×', '1.02×', '1,527×')
    """
    return f"{factor:.3g}×" if factor < 100 else f"{factor:,.0f}×"


def listed(names: Sequence[str]) -> str:
    """
    >>> listed(["a"]), listed([*"abc"]), listed([*"abcde"])
    ('a', 'a, b and c', 'a, b, c and 2 more')
    """
    if len(names) > _NAMES_SHOWN + 1:
        names = [*names[:_NAMES_SHOWN], f"{len(names) - _NAMES_SHOWN:,} more"]
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def digits_for(number: complex, least: int) -> int:
    """Significant digits enough that a small number does not pass for a whole one.

    Functions break down at those: Acos is fine at 1, and NaN at 1.0000001.

    >>> digits_for(2 / 3, 4), digits_for(1.0000001, 4), digits_for(1234.5, 4)
    (4, 8, 4)
    """
    if isinstance(number, float) and abs(number) < 100 and not number.is_integer():
        while float(f"{number:.{least}g}").is_integer():
            least += 1
    return least


def _scaled(value: float, units: tuple[str, ...]) -> str:
    for unit in units[:-1]:
        if abs(value) < 999.5:
            return f"{value:.3g} {unit}"
        value /= 1000
    return f"{value:.3g} {units[-1]}" if abs(value) < 999.5 else f"{value:,.0f} {units[-1]}"
