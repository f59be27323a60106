"""Pólya urns and de Finetti mixtures: exchangeable sequences of zeros and ones."""

from dataclasses import dataclass

import numpy as np
from scipy import special, stats

from .. import inputs
from ..arrays import Array, DataLike, Seed, leading
from ..distributions.draws.sample import Sample
from ..distributions.marginals import Marginal
from ..errors import InputError
from ..inputs.values import read
from .arguments import Discrete, common_shape, plain, read_distribution

#: The peak of a sequence's probability is sought within these normal scores of the mixing
#: distribution, which leave out 2e-28 on each side, so that it lies where there is some mass.
_SCORES = np.array([-11, 11])


@dataclass(frozen=True)
class Urn:
    """What `polya_urn` returns."""

    ones: float
    zeros: float
    added: float

    @property
    def mixing(self) -> Marginal:
        """The distribution of the P given which the draws are independent (de Finetti).

        Raises
        ------
        ValueError
            If balls are taken out. The sequence is then exchangeable but finite, and no mixture.
        """
        if self.added < 0:
            raise InputError(
                "Draws without replacement are no mixture of independent draws: any two are "
                "negatively correlated, and in a mixture their covariance is the variance of P."
            )
        if self.added == 0:
            return stats.rv_discrete(values=([self.ones / (self.ones + self.zeros)], [1]))()
        return stats.beta(self.ones / self.added, self.zeros / self.added)

    @property
    def correlation(self) -> float:
        """The correlation between any two draws."""
        return self.added / (self.ones + self.zeros + self.added)

    def probability(self, x: DataLike, *, log: bool = False) -> float | Array:
        """The probability of a sequence, or of each row of a table, multiplied up draw by draw."""
        draws = _sequences(x)
        steps = self._steps(draws.shape[-1])
        ones = np.cumsum(draws, axis=-1) - draws
        # The balls of the kind that was drawn, just before each draw.
        like = np.where(
            draws, self.ones + self.added * ones, self.zeros + self.added * (steps - ones)
        )
        with np.errstate(divide="ignore"):
            logs = np.log(np.maximum(like, 0) / (self.ones + self.zeros + self.added * steps))
        return plain(logs.sum(axis=-1) if log else np.exp(logs.sum(axis=-1)))

    def draw(self, length: int, sequences: int | None = None, random_seed: Seed = None) -> Array:
        """One sequence, or a table with a row for each of several."""
        steps = self._steps(inputs.whole_number("length", length))
        count = 1 if sequences is None else inputs.whole_number("sequences", sequences)
        rng = np.random.default_rng(random_seed)
        ones = np.full(count, self.ones)
        draws = np.empty((count, len(steps)), dtype=int)
        for step in steps:
            draws[:, step] = rng.random(count) * (self.ones + self.zeros + self.added * step) < ones
            ones += self.added * draws[:, step]
        return draws[0] if sequences is None else draws

    def _steps(self, length: int) -> Array:
        most = round((self.ones + self.zeros) / -self.added) if self.added < 0 else np.inf
        if length > most:
            raise InputError(f"This urn is empty after {most} draws, so it cannot give {length}.")
        return np.arange(length)


def polya_urn(ones: float = 1, zeros: float = 1, *, added: float = 1) -> Urn:
    """An urn in which each ball that is drawn goes back, with `added` more of its kind.

        P(next is 1 | s ones in n draws) = (ones + added · s) / (ones + zeros + added · n)

    Parameters
    ----------
    ones, zeros
        The balls of each kind at the start.
    added
        0 gives independent draws, and -1 draws without replacement.

    Returns
    -------
    Urn
        It draws sequences, and gives their probabilities and their mixing distribution.

    Examples
    --------
    >>> urn = polya_urn(2, 3)
    >>> round(urn.probability([1, 1, 0]), 6), round(sequence_probability([0, 1, 1], urn.mixing), 6)
    (0.085714, 0.085714)
    """
    urn = Urn(
        inputs.positive("ones", ones),
        inputs.positive("zeros", zeros),
        inputs.finite("added", added),
    )
    if urn.added < 0 and (urn.ones % urn.added or urn.zeros % urn.added):
        raise InputError(
            "To take balls out, `ones` and `zeros` must be whole multiples of `added`."
        )
    return urn


def sequence_probability(x: DataLike, mixing: DataLike, *, log: bool = False) -> float | Array:
    """The probability of a 0/1 sequence that is independent given P: the mean of Pˢ (1 − P)ⁿ⁻ˢ.

    Parameters
    ----------
    x
        A sequence, or a table with one in each row.
    mixing
        The distribution of P, between 0 and 1: a frozen distribution, draws or a single number.
    log
        Return the logarithm, which a long sequence needs.

    Returns
    -------
    float or numpy.ndarray
        The probability of each sequence, in that order of its zeros and ones.

    Examples
    --------
    >>> from scipy import stats
    >>> round(sequence_probability([1, 0], stats.beta(1, 1)), 6)
    0.166667
    """
    draws = _sequences(x)
    known = read_distribution("mixing", mixing, numbers=True)
    reach = known.values if isinstance(known, Sample) else np.array(known.dist.support())
    if reach.min() < 0 or reach.max() > 1:
        raise InputError(
            f"`mixing` must lie between 0 and 1, not {reach.min():g} and {reach.max():g}."
        )
    ones = draws.sum(axis=-1)
    n = draws.shape[-1]
    shape = common_shape(x=ones.shape, mixing=known.shape)

    def log_given(p: Array) -> Array:
        return special.xlogy(ones, p) + special.xlog1py(n - ones, -p)

    if isinstance(known, Sample | Discrete):
        values, mass = (leading(part, shape) for part in known.table)
        logs = special.logsumexp(log_given(np.clip(values, 0, 1)), axis=0, b=mass)
    else:
        # Scale by the integrand's peak, so that a long sequence does not underflow.
        ends = known.at_scores(leading(_SCORES, shape))
        mode = np.clip(ones / n, *ends)
        peak = log_given(mode)
        mean = known.expect(lambda p: np.exp(log_given(p) - peak), shape, [mode])
        if not np.all((mean > 0) & np.isfinite(mean)):
            raise InputError("This sequence is too improbable under `mixing` to be integrated.")
        logs = peak + np.log(mean)
    return plain(logs if log else np.exp(logs))


def _sequences(x: DataLike) -> Array:
    data = read("x", x, ndim=(1, 2))
    return data.require(np.isin(data.array, (0, 1)), "hold only 0 and 1", "Pass outcomes.").array
