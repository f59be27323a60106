"""Plots of what data does to a prior."""

import numpy as np
from matplotlib.axes import Axes

from ..arrays import Array
from ..distributions import Posterior
from ..distributions.families.spike_and_slab import SpikeAndSlab
from ..distributions.posterior import variables_of
from ..distributions.simple_marginals import PointMass
from ..errors import InputError
from ..figures.components import Component, component_of
from ..figures.style import BLUE, GREY, ORANGE, as_typed, axes, from_zero, legend_above

#: The axis is at most this many times as wide as the posterior, whose shape would else be lost.
_WIDEST_SPAN = 8
#: The axis covers the likelihood where it is above this fraction of its peak.
_VISIBLE_LIKELIHOOD = 0.05


def updating(posterior: Posterior, component: str | None = None, *, ax: Axes | None = None) -> Axes:
    """The prior, the likelihood and the posterior of one component; by default, the first.

    The likelihood is averaged over any other parameters, and scaled to the posterior's peak. A
    posterior without a `prior` is drawn alone.

    Parameters
    ----------
    posterior
        An exact posterior.
    component
        A row label of its `summary()`, such as `"theta[A]"`.
    ax
        Where to draw; by default, a new figure.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import bayes_models as bm
    >>> ax = updating(bm.exact.beta_binomial(2, 10, alpha=5, beta=5))
    >>> [line.get_label() for line in ax.lines]
    ['Prior', 'Likelihood (scaled)', 'Posterior']
    """
    after = component_of(variables_of(posterior), component)
    if isinstance(after.marginal, PointMass | SpikeAndSlab):
        raise InputError(f"{after.label} has a point mass, and so no density. Use `forest`.")
    prior = posterior.prior
    posterior_span = after.span()
    before = None if prior is None else component_of(variables_of(prior), after.label)
    x = _inside(after, posterior_span if before is None else _shared_span(before, after))
    x = np.union1d(x, _inside(after, posterior_span))
    density = after("pdf", x)
    ax = axes(ax)
    # Of a rise to a pole, the plot shows up to twice the greatest density of the central 90%.
    bulk = after("pdf", after("ppf", np.linspace(0.05, 0.95, 91))).max()
    peak = max(after.max_density(x, density), min(density.max(), 2 * bulk))
    top = max(peak, ax.dataLim.y1)
    if before is not None:
        prior_density = before("pdf", x)
        ax.plot(x, prior_density, color=GREY, ls=":", label="Prior")
        likelihood = _likelihood(before, after, x)
        ax.plot(x, peak * likelihood, color=ORANGE, ls="--", zorder=3, label="Likelihood (scaled)")
        top = max(top, before.max_density(x, prior_density), min(prior_density.max(), 1.5 * peak))
    ax.plot(x, density, color=BLUE, label="Posterior")
    ax.fill_between(x, density, color=BLUE, alpha=0.12, lw=0)
    ax.dataLim.y1 = top
    from_zero(ax, "y")
    ax.set(xlabel=as_typed(after.label), ylabel="Density")
    legend_above(ax)
    return ax


def _inside(component: Component, span: Array) -> Array:
    """A grid over the span, strictly inside the support."""
    lower, upper = component.support()
    return np.linspace(max(span[0], lower), min(span[1], upper), 403)[1:-1]


def _likelihood(before: Component, after: Component, x: Array) -> Array:
    """The posterior density over the prior's, scaled to a peak of 1."""
    with np.errstate(invalid="ignore"):
        logs = after("logpdf", x) - before("logpdf", x)
    return np.exp(logs - logs[np.isfinite(logs)].max())


def _shared_span(before: Component, after: Component) -> Array:
    """The posterior's range, with the prior's and the likelihood's unless they would dwarf it."""
    posterior_span = after.span()
    width = posterior_span[1] - posterior_span[0]
    x = _inside(after, posterior_span + np.array([-4, 4]) * width)
    likely = x[_likelihood(before, after, x) > _VISIBLE_LIKELIHOOD]
    span = posterior_span + np.array([-0.1, 0.1]) * width
    for other in (likely[[0, -1]], before.span(0.025)):
        wider = np.array([min(span[0], other[0]), max(span[1], other[1])])
        if wider[1] - wider[0] < _WIDEST_SPAN * width:
            span = wider
    return span
