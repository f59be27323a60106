"""The public plots of results. `figures/` draws them, for these and for each result's `plot()`."""

from typing import TYPE_CHECKING

from matplotlib.axes import Axes

from ..figures import checks, classes, forests, groups, rank_histogram
from ..shift.results import Shift, Shifts
from ..shrinkage.result import Shrinkage
from ..validation.report import Report

if TYPE_CHECKING:
    from ..validation.sbc.calibration import Calibration


def draws(report: Report, component: str | None = None, *, ax: Axes | None = None) -> Axes:
    """A histogram of the draws over the exact density.

    Parameters
    ----------
    report
        What `compare` or `validate` returns.
    component
        A row of the report's table; by default, the one that differs most.
    ax
        Where to draw; by default, a new figure.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import bayes_models as bm
    >>> exact = bm.exact.beta_binomial(2, 10)
    >>> draws(bm.compare(exact.draw(random_seed=0), exact)).get_xlabel()
    'p'
    """
    return checks.draws(report, component, ax=ax)


def ecdf(report: Report, component: str | None = None, *, ax: Axes | None = None) -> Axes:
    """The draws' empirical CDF (ECDF) minus the exact CDF, in a simultaneous 99% band.

    The band allows for autocorrelation and for the number of components. The other components are
    rescaled to the same band. It shows marginals alone, so it is the report that decides.

    Parameters
    ----------
    report
        What `compare` or `validate` returns.
    component
        A row of the report's table; by default, the one that differs most.
    ax
        Where to draw; by default, a new figure.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import bayes_models as bm
    >>> exact = bm.exact.beta_binomial(2, 10)
    >>> ecdf(bm.compare(exact.draw(random_seed=0), exact)).get_xlabel()
    'Exact CDF'
    """
    return checks.ecdf(report, component, ax=ax)


def ranks(result: "Calibration", component: str | None = None, *, ax: Axes | None = None) -> Axes:
    """A histogram of the ranks from `sbc`, in a simultaneous 99% band.

    A slope means that the fits are off centre, a U that they are too narrow, and a hump that they
    are too wide.

    Parameters
    ----------
    result
        What `sbc` (simulation-based calibration) returns.
    component
        A column of its ranks; by default, the least uniform.
    ax
        Where to draw; by default, a new figure.

    Returns
    -------
    Axes
    """
    return rank_histogram.ranks(result.ranks, result.max_rank, component, ax)


def shares(result: Shift | Shifts, *, ax: Axes | None = None) -> Axes:
    """Each class's proportion in training or validation, and in the new population.

    For many batches, it is each class's proportion over the batches.

    Parameters
    ----------
    result
        What `estimate_shift` returns.
    ax
        Where to draw; by default, a new figure.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import bayes_models as bm
    >>> mail = bm.datasets.spam_filter(0.3, 400)
    >>> held, new = mail[:300], mail[300:]
    >>> result = bm.estimate_shift(new["spam"], validation=(held["spam"], held["label"]))
    >>> shares(result).get_xlabel()
    'Proportion'
    """
    if isinstance(result, Shifts):
        return classes.over_batches(result, ax)
    return classes.shares(result, ax=ax)


def forest(
    result: Shrinkage, *, ax: Axes | None = None, ratios: bool = False, sort: bool = True
) -> Axes:
    """Raw and shrunk intervals, the pooled value as a diamond, and the prediction interval.

    A raw interval is normal or Student-t for an estimate, and the score interval for a count.

    Parameters
    ----------
    result
        What `shrink_means`, `shrink_proportions` or `shrink_rates` returns.
    ax
        Where to draw; by default, a new figure.
    ratios
        For estimates that are log ratios: show the ratios, on a log axis.
    sort
        Order the groups by their shrunk estimates. Otherwise they run down in the order given.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import bayes_models as bm
    >>> forest(bm.shrink_means([-9, 0, 8, 20], 2)).get_ylabel()
    'Group'
    """
    return forests.forest(result, ax=ax, ratios=ratios, sort=sort)


def shrinkage(result: Shrinkage, *, ax: Axes | None = None) -> Axes:
    """Shrunk estimates and their intervals against the raw ones.

    Parameters
    ----------
    result
        What `shrink_means`, `shrink_proportions` or `shrink_rates` returns.
    ax
        Where to draw; by default, a new figure.

    Returns
    -------
    Axes

    Examples
    --------
    >>> import bayes_models as bm
    >>> shrinkage(bm.shrink_means([-9, 0, 8, 20], 2)).get_xlabel()
    'Raw estimate'
    """
    return groups.shrinkage(result, ax=ax)
