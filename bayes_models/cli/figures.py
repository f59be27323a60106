"""The figures that `--plot` saves."""

import math
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import matplotlib.pyplot as plt
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from ..distributions import Posterior
from ..distributions.posterior import variables_of
from ..distributions.variables import summarise
from ..figures import checks
from ..figures.groups import estimates
from ..figures.style import bare
from ..plots.densities import updating
from ..validation.report import Report


def save_figure(result: object, prob: float | None, path: Path) -> None:
    """Draw a posterior, reports by model or a result with a `plot()`, or call a function.

    `prob` is the probability of a posterior's intervals. Other results hold their own.
    """
    plt.switch_backend("agg")
    if isinstance(result, Posterior):
        assert prob is not None
        figure = _posterior_figure(result, prob)
    elif isinstance(result, Mapping):
        figure = _reports_figure(result)
    else:
        figure = _figure_of(result)
    figure.savefig(path, dpi=150)
    plt.close(figure)


def _posterior_figure(posterior: Posterior, prob: float) -> Figure:
    """A panel for each variable: a scalar's density, or a vector's intervals."""
    variables = variables_of(posterior)
    longest = max(math.prod(variable.shape) for variable in variables.values())
    figure, panels = _grid(len(variables), 2, 3.6 + 0.15 * min(max(longest - 12, 0), 28))
    for (name, variable), ax in zip(variables.items(), panels, strict=True):
        if variable.shape:
            estimates(summarise({name: variable}, prob), prob, ax)
        else:
            updating(posterior, name, ax=ax)
    return figure


def _figure_of(result: Any) -> Figure:
    drawn = result() if callable(result) else result.plot()
    return (drawn[0] if isinstance(result, Report) else drawn).figure


def _reports_figure(reports: Mapping[str, Report]) -> Figure:
    """Each model's component that differs most from the exact one."""
    if len(reports) == 1:
        return _figure_of(*reports.values())
    figure, panels = _grid(len(reports), 4, 3)
    for (name, report), ax in zip(reports.items(), panels, strict=True):
        checks.draws(report, ax=ax).set_title(f"{name}: {report.verdict}")
    return figure


def _grid(count: int, most: int, height: float) -> tuple[Figure, list[Axes]]:
    columns = min(count, most)
    rows = math.ceil(count / columns)
    figure = plt.figure(figsize=(2 + 4.5 * columns, height * rows), layout="constrained")
    return figure, [bare(figure.add_subplot(rows, columns, at + 1)) for at in range(count)]
