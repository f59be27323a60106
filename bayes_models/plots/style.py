"""What all the plots share."""

import matplotlib.pyplot as plt
from matplotlib.axes import Axes

# From Okabe and Ito's palette, which colour-blind readers can tell apart.
BLUE, ORANGE, GREY = "#0072B2", "#E69F00", "#666666"


def axes(ax: Axes | None, height: float = 4.0) -> Axes:
    """The user's axes, or new ones."""
    if ax is None:
        _, ax = plt.subplots(figsize=(6.5, height), layout="constrained")
        ax.spines[["top", "right"]].set_visible(False)
    return ax


def as_typed(label: object) -> str:
    """A user's label, which matplotlib must not take for mathematics."""
    return str(label).replace("$", r"\$")


def legend_above(ax: Axes) -> None:
    """A legend that hides no data."""
    ax.legend(loc="lower center", bbox_to_anchor=(0.5, 1), ncols=4, frameon=False, fontsize="small")
