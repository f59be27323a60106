"""Checks draws for faults other than their distribution: support, stuck chains, ESS and R-hat.

Each function returns a sentence for each fault that it finds.
"""

from collections.abc import Mapping

import numpy as np
import pandas as pd
from scipy import special

from ...arrays import Array, blocks
from ...distributions import Variable
from ...distributions.marginals import reference_ess
from ...distributions.variables import outside_support
from ...inputs.draws.stored import Draws
from ...numerics.monte_carlo.importance_sampling import MOST_PARETO_K
from ...numerics.monte_carlo.mixing import MANY_CHAINS
from .uniformity import LEAST_ESS, PITSeries

LEAST_DRAWS = 50
_LEAST_BULK_ESS = 1000
_MOST_R_HAT = 1.01
#: The most probability that one stored value may stand for: a step of about one sd.
_COARSEST_CELL = 0.4
#: Each of this many first chains is compared with every other, in the search for copies.
_CHAINS_AGAINST_ALL = 4096

MORE_DIGITS = "Store more digits, as with CmdStan's `sig_figs=17`, or centre the data."


def impossible_draws(draws: Draws, variables: Mapping[str, Variable]) -> list[str]:
    """Faults that neither chance nor rounding can explain."""
    reasons = []
    for name, values in draws.points.items():
        if not values.size:
            continue
        variable, of_all = variables[name], f"of {len(values):,} draws of {name}"
        if bad := np.sum(~np.isfinite(values.reshape(len(values), -1)).all(axis=1)):
            reasons.append(f"{bad:,} {of_all} are NaN or infinite.")
            continue
        if variable.discrete:
            # A reference that was found from draws lacks the rarest values.
            exact = reference_ess(variable.marginal) == np.inf
            wrong = variable.marginal.atom(values) == 0 if exact else values % 1 != 0
            if bad := np.sum(wrong.reshape(len(values), -1).any(axis=1)):
                reasons.append(f"{bad:,} {of_all} are outside its support, which is discrete.")
            continue
        suspects = values[outside_support(variable, values)]
        if len(suspects) and (
            bad := np.sum(outside_support(variable, *draws.precisions[name].cell(suspects)))
        ):
            simplex = " Proportions must lie between 0 and 1 and sum to one, which is a dependence."
            reasons.append(
                f"{bad:,} {of_all} are outside its support." + simplex * variable.simplex
            )
    return reasons


def stuck_chains(draws: Draws, variables: Mapping[str, Variable]) -> list[str]:
    """Chains that never move. ArviZ gives those a full effective sample size."""
    reasons = []
    for name, array in draws.arrays.items():
        still = (np.ptp(array, axis=1) == 0) & variables[name].varying
        if not still.any():
            continue
        # A chain may move and yet round to one value.
        still &= draws.precisions[name].largest_cell(variables[name].marginal) <= _COARSEST_CELL
        # Among many short chains, a few may reject every proposal by chance.
        if len(array) >= MANY_CHAINS:
            still &= still.mean(axis=0) > 0.05
        if len(stuck := np.argwhere(still.reshape(len(array), -1))):
            chain, component = stuck[0]
            label = variables[name].rows(name)[component]
            reasons.append(f"Chain {chain} is stuck: {label} never moves.")
    return reasons


@np.errstate(over="ignore")
def mass_at_bounds(variable: Variable) -> tuple[Array, Array]:
    """The probability that a double cannot tell from the lower bound, and from the upper one."""
    lower, upper = variable.marginal.support()
    return (
        variable.marginal.cdf(np.maximum(np.nextafter(lower, upper), lower + 1e-300)),
        variable.marginal.sf(np.nextafter(upper, lower)),
    )


@np.errstate(over="ignore")
def unresolved(variables: Mapping[str, Variable]) -> list[str]:
    """Variables whose posterior is too tight for floating point, so that right draws look wrong."""
    reasons = []
    for name, variable in variables.items():
        if variable.has_atoms:
            continue
        marginal, (low, high) = variable.marginal, mass_at_bounds(variable)
        middle = marginal.median()
        inside = (marginal.cdf(np.nextafter(middle, np.inf)) - marginal.cdf(middle)) / 4
        if variable.simplex:
            # Where one proportion rounds to 1, the others hold its digits.
            high, inside = 0 * high, inside * (middle < 0.99)
        if np.any((np.max([low, high, inside], axis=0) > 0.002) & variable.varying):
            reasons.append(
                f"Double precision cannot resolve the posterior of {name}: too much of it lies "
                "within rounding of one value, so no draws can be judged. Centre the data, or use "
                "a prior that presses less hard on the boundary."
            )
    return reasons


def too_coarse(draws: Draws, variables: Mapping[str, Variable]) -> list[str]:
    """Variables that were stored with too few digits for a pass to mean anything."""
    reasons = []
    for name, precision in draws.precisions.items():
        if not precision.rounded or variables[name].has_atoms:
            continue
        cells = np.ravel(precision.largest_cell(variables[name].marginal))
        cells = np.where(variables[name].varying.ravel(), cells, 0)
        if cells[worst := cells.argmax()] > _COARSEST_CELL:
            reasons.append(
                f"The draws of {variables[name].rows(name)[worst]} seem to be rounded to "
                f"{precision.descriptions[worst]}, at which one value stands for "
                f"{cells[worst]:.0%} of the reference. That is too coarse to judge. {MORE_DIGITS}"
            )
    return reasons


def copied_chains(columns: list[PITSeries]) -> list[str]:
    """Chains that move in step. They pass every diagnostic, and hold one chain's information."""
    steps = np.concatenate([np.diff(column.values, axis=1) for column in columns[:20]], axis=1)
    sizes = np.linalg.norm(steps, axis=1, keepdims=True)
    # Far in a tail the PIT values stand still, which is another fault.
    steps /= np.where(sizes > 1e-9, sizes, np.inf)
    chains = len(steps)
    # By Bartlett's formula, autocorrelated steps have a lower ESS, as do steps that are mostly 0.
    power = np.mean(np.abs(np.fft.rfft(steps, axis=1)) ** 2, axis=0)
    inflation = np.mean(power**2) / max(np.mean(power) ** 2, 1e-300) / (1 + 1 / chains)
    ess = np.minimum(3 / np.maximum(np.sum(steps**4, axis=1), 1e-300), steps.shape[1])
    ess = np.maximum(ess / max(inflation, 1) - 3, 1e-9)
    # Fisher's z gives the correlation that no pair of independent chains would reach.
    critical = np.clip(np.tanh(-special.ndtri(1e-5 / chains**2) / np.sqrt(ess)), 0.7, 1 - 1e-9)
    critical[ess < 3] = np.inf
    for block in blocks(min(chains, _CHAINS_AGAINST_ALL), max(1, 2**20 // chains)):
        in_step = steps[block] @ steps.T > np.maximum.outer(critical[block], critical)
        if len(pairs := np.argwhere(np.triu(in_step, k=block.start + 1))):
            first, second = block.start + pairs[0, 0], pairs[0, 1]
            return [
                f"Chains {first} and {second} are copies, or nearly. Give each chain its own seed."
            ]
    return []


def heavy_weights(draws: Draws) -> list[str]:
    """Weights whose tail is so heavy that no estimate of their error can be trusted."""
    if draws.weights is None or draws.weights.pareto_k <= MOST_PARETO_K:
        return []
    return [
        f"The weights have a heavy tail: their Pareto k is {draws.weights.pareto_k:.2f}, and a "
        f"verdict needs {MOST_PARETO_K} or less. Widen the proposal, or give it heavier tails."
    ]


def poor_mixing(table: pd.DataFrame, test_ess: tuple[str, float], chains: int) -> list[str]:
    """Why these draws are too few, or too poorly mixed, for a pass to mean anything."""
    reasons = []
    # Weighted draws have no R-hat. Nor have constant ones, which other checks judge.
    r_hat = table["r_hat"].fillna(1)
    # Short chains raise R-hat even if they are right. The tests of many use their spread instead.
    if r_hat.max() >= _MOST_R_HAT and chains < MANY_CHAINS:
        reasons.append(
            f"The chains disagree: R-hat of {r_hat.idxmax()} is {r_hat.max():.3f}, and a pass "
            f"needs less than {_MOST_R_HAT}."
        )
    for what, (label, ess), least in (
        ("bulk ESS", _lowest(table["ess_bulk"]), _LEAST_BULK_ESS),
        ("tail ESS", _lowest(table["ess_tail"]), LEAST_ESS),
        ("ESS behind a test", test_ess, LEAST_ESS),
    ):
        if ess < least:
            reasons.append(f"The {what} of {label} is {int(ess):,}, and a pass needs {least:,}.")
            break
    return reasons


def _lowest(values: pd.Series) -> tuple[str, float]:
    values = values.fillna(0)
    return values.idxmin(), values.min()
