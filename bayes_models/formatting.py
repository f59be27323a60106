"""Numbers and labels for people to read."""

import math

#: The columns of a table that are in the parameter's own units.
IN_UNITS = ("mean", "sd", "lower", "upper")


def at_precision_of(value: float, spread: float) -> str:
    """`value`, down to the third significant digit of `spread`."""
    if not (math.isfinite(value) and 0 < spread < math.inf):
        return f"{value:.4g}"
    decimals = 2 - math.floor(math.log10(spread))
    if -6 <= decimals <= 8 and abs(value) < 1e15:
        return f"{value:.{max(decimals, 0)}f}"
    magnitude = math.floor(math.log10(abs(value))) if value else -decimals
    return f"{value:.{min(max(decimals + magnitude, 0), 16)}e}"


def visible(text: str) -> str:
    """Users' text, with the characters that would steer a terminal spelt out."""
    return "".join(c if c.isprintable() or c == "\u00a0" else repr(c)[1:-1] for c in text)
