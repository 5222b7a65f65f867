"""Quantities as people read them."""


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def format_bytes(count: float) -> str:
    return _scaled(count, ("B", "kB", "MB", "GB", "TB", "PB"))


def format_seconds(seconds: float) -> str:
    return (
        f"{seconds:,.0f} s" if seconds >= 999 else _scaled(seconds * 1e9, ("ns", "us", "ms", "s"))
    )


def _scaled(value: float, units: tuple[str, ...]) -> str:
    index = 0
    while value >= 999.5 and index < len(units) - 1:
        value, index = value / 1000, index + 1
    return f"{value:.3g} {units[index]}"
