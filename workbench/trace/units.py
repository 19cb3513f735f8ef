"""Times, sizes and factors as people read them."""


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


def _scaled(value: float, units: tuple[str, ...]) -> str:
    for unit in units[:-1]:
        if abs(value) < 999.5:
            return f"{value:.3g} {unit}"
        value /= 1000
    return f"{value:.3g} {units[-1]}" if abs(value) < 999.5 else f"{value:,.0f} {units[-1]}"
