"""What all the plots share."""

from collections.abc import Iterable
from typing import Literal

import matplotlib.pyplot as plt
from matplotlib.axes import Axes

from ..formatting import visible

# From Okabe and Ito's palette, which colour-blind readers can tell apart.
BLUE = "#0072B2"
ORANGE = "#E69F00"
GREEN = "#009E73"
PINK = "#CC79A7"
GREY = "#666666"
#: Curves differ in their dashes too, for print in black and white.
LINES = ((BLUE, "-"), (ORANGE, "--"), (GREEN, "-."), (PINK, (0, (5, 1, 1, 1, 1, 1))), (GREY, ":"))
#: The probability that right draws leave a simultaneous band, which the legends call a 99% band.
BAND_FALSE_ALARM = 0.01


def axes(
    ax: Axes | None, height: float = 4.0, names: Iterable[object] = (), width: float = 6.5
) -> Axes:
    """The user's axes, or new ones with room for these names beside them."""
    if ax is not None:
        return ax
    longest = max((len(as_typed(name)) for name in names), default=0)
    # The usual width has room for 15 characters, and each further one takes about 0.08 inches.
    width += 0.08 * max(longest - 15, 0)
    return bare(plt.subplots(figsize=(width, height), layout="constrained")[1])


def bare(ax: Axes) -> Axes:
    ax.spines[["top", "right"]].set_visible(False)
    return ax


def from_zero(ax: Axes, axis: Literal["x", "y"]) -> None:
    """Take zero into an axis, with no margin beyond it. Unlike a limit, this never hides data."""
    ax.update_datalim([(0, 0)], updatex=axis == "x", updatey=axis == "y")
    getattr(ax.lines[-1].sticky_edges, axis).append(0)
    ax.autoscale_view()


def as_typed(label: object) -> str:
    """A user's label, short enough to leave the plot room, and never taken for mathematics."""
    text = visible(str(label))
    return (text if len(text) <= 40 else f"{text[:24]}…{text[-15:]}").replace("$", r"\$")


def interval_label(prob: float) -> str:
    return f"{100 * prob:g}% interval"


def legend_above(ax: Axes, columns: int = 4) -> None:
    """A legend in a strip of its own above the data, but inside the axes, to leave a title room."""
    inches = ax.get_position().height * ax.figure.bbox.height / ax.figure.dpi
    strip = min(0.3 / inches, 0.4)
    if ax.get_autoscaley_on():
        # A margin, unlike a limit, still leaves room for whatever is drawn on these axes later.
        ax.set_ymargin(0.08 + strip)
    else:
        bottom, top = ax.get_ylim()
        ax.set_ylim(bottom, top + (top - bottom) * strip)
    spacing = {"columnspacing": 1, "handlelength": 1.6, "handletextpad": 0.5, "borderaxespad": 0}
    ax.legend(loc="upper center", ncols=columns, frameon=False, fontsize="small", **spacing)
