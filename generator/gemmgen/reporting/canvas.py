"""The look of the figures, and their way into a page as inline SVG."""

import io
import re
from collections.abc import Callable
from typing import Any

import matplotlib
from markupsafe import Markup
from matplotlib.figure import Figure

#: One colour for each thing, on every figure. They stay apart for colour-blind readers.
A, B, C = "#0072b2", "#d98200", "#009e73"
WORK, LOSS, INK, GREY = "#3d5a80", "#c9401e", "#1f2933", "#8792a0"

WIDTH = 9.6

_STYLE: dict[Any, Any] = {
    "svg.fonttype": "none",
    "font.family": "sans-serif",
    "font.sans-serif": ["DejaVu Sans", "Verdana"],
    "font.size": 9,
    "text.color": INK,
    "text.parse_math": False,
    "axes.edgecolor": GREY,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.titlesize": 9.5,
    "axes.titlelocation": "left",
    "axes.axisbelow": True,
    "grid.color": "#e6e9ed",
    "legend.frameon": False,
}


def tint(colour: str, strength: float = 0.15) -> tuple[float, float, float]:
    red, green, blue = (1 - strength * (1 - part) for part in matplotlib.colors.to_rgb(colour))
    return red, green, blue


def svg_file(draw: Callable[..., None], height: float, *arguments: Any) -> str:
    """What `draw(figure, *arguments)` draws. The same arguments give the same bytes."""
    text = io.StringIO()
    with matplotlib.rc_context():
        matplotlib.rcdefaults()
        # The salt keeps the ids of one page's figures apart.
        matplotlib.rcParams.update(_STYLE | {"svg.hashsalt": draw.__name__})
        figure = Figure(figsize=(WIDTH, height), layout="constrained")
        draw(figure, *arguments)
        metadata = dict.fromkeys(("Creator", "Date", "Format", "Type"))
        figure.savefig(text, format="svg", metadata=metadata)
    return text.getvalue()[text.getvalue().index("<svg") :]


def svg(draw: Callable[..., None], height: float, *arguments: Any) -> Markup:
    """The same, to stand inside a page."""
    drawing = svg_file(draw, height, *arguments)
    # HTML needs no namespaces, and the groups' ids would repeat from figure to figure.
    return Markup(re.sub(r' xmlns(:\w+)?="[^"]*"|(?<=<g) id="[^"]*"', "", drawing))


def log_axis(axis: Any, label: Callable[[float], str] = "{:,.10g}".format) -> None:
    """Plain numbers on an axis whose scale and limits are set, instead of powers of ten."""
    low, high = axis.get_view_interval()
    steps = (1.0,) if high > 300 * low else (1, 2, 5) if high > 4 * low else (1, 1.5, 2, 3, 4, 5, 7)
    axis.set_major_locator(matplotlib.ticker.LogLocator(subs=steps))
    axis.set_major_formatter(lambda value, _: label(value))
    axis.set_minor_formatter(matplotlib.ticker.NullFormatter())
