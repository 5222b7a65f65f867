"""Quantities as people read them."""


def plural(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def format_cycles(count: float) -> str:
    """An average number of cycles, such as `1 cycle`, `1.125 cycles` or `16,384 cycles`."""
    return plural(round(count), "cycle") if count == 1 or count >= 999 else f"{count:.4g} cycles"


def format_binary_size(size: int) -> str:
    """The size of a memory or a file, in powers of two, such as `1.5 MiB`."""
    for shift, name in ((30, "GiB"), (20, "MiB"), (10, "KiB")):
        if size >> shift:
            return f"{size / (1 << shift):.1f}".removesuffix(".0") + f" {name}"
    return plural(size, "byte")


def format_bytes(count: float) -> str:
    """An amount of traffic, in powers of ten as bandwidth is, such as `1.57 MB`."""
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
