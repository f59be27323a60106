"""What a hierarchical regression provides, and how heavy tails are mixed into its prior."""

from abc import ABC, abstractmethod
from copy import copy
from typing import Self

import numpy as np
from scipy import special

from ....arrays import Array
from ....distributions.families import kernels
from ....distributions.families.mixture import Terms
from ....inputs.groups import Counts, Estimates
from ....numerics.transforms import REAL, Bounded
from ..normal_groups import orthogonal_design
from .tails import NO_TAILS, RELATIVE_SD, Tails

#: A spread of this share of a model's scale stands in for zero, since it is lost in rounding.
LEAST_RELATIVE_SPREAD = 1e-20


class Regression(ABC):
    """`eta = design @ b`. After the groups comes a new one, without data, at average covariates."""

    kernel: kernels.Kernel
    #: The names of the location and of the spread, and the location's transform.
    names: tuple[str, str]
    location: Bounded = REAL
    #: What is added to `eta`. It is kept apart, so that a distant origin costs no digits.
    origin = 0.0
    #: The scale on which the likelihood changes shape, in `eta` and in `s`.
    scale = 1.0
    #: No likelihood has a mode in `s` beyond this. For counts, the concentration is then 0.04.
    reach = 5.0
    #: About how many terms a group's posterior has, for each component of the prior.
    terms_per_node = 1
    #: The greatest sd of a tail's component, on the scale of `eta`.
    widest = np.inf
    tails = NO_TAILS
    #: Coefficients from which to start a search, where the raw estimates would mislead.
    start: Array | None = None

    def __init__(self, data: Estimates | Counts) -> None:
        self.data = data
        #: The groups that the model is fitted to.
        self.rows = np.flatnonzero(data.used)
        design, self.to_beta = orthogonal_design(data.table, data.used)
        self.p = design.shape[1]
        self.has_data = np.append(data.used, False)
        self.design = np.vstack([design, np.eye(self.p)[0]])
        #: The location is `located @ b`, before its transform.
        self.located = self.design[-1]

    @property
    def term_count(self) -> int:
        """About how many terms a group's posterior has in all."""
        return self.terms_per_node * (1 + len(self.tails))

    @property
    def integration_error(self) -> float:
        """The relative error of any numerical integral within a group's likelihood.

        It is an error in the weights of the group's terms, and so bounds that of its mean, in sds.
        """
        return 0.0

    def nonzero_spread(self, s: float) -> float:
        """`s`, or in place of zero a spread at which the arithmetic still works."""
        return max(s, LEAST_RELATIVE_SPREAD * self.scale)

    def on(self, rows: Array) -> Self:
        """The same model, fitted to these groups alone."""
        model = copy(self)
        model.rows = rows
        return model

    def with_tails(self, tails: Tails) -> Self:
        """The same model, with these tails added to the groups' prior."""
        model = copy(self)
        model.tails = tails
        return model

    def near(self, start: Array, reach: float) -> Self:
        """The same model, with searches that begin at `start` and at spreads up to `reach`."""
        model = copy(self)
        model.start = start
        model.reach = min(self.reach, reach)
        model.scale = min(self.scale, reach)
        return model

    def shifted(self, eta: Array, shift: float) -> tuple[Array, Array]:
        """The predictor and the spread of a tail's component."""
        return eta + shift, np.array(min(RELATIVE_SD * abs(shift), self.widest))

    def log_likelihood(self, eta: Array, s: Array, rows: Array) -> Array:
        """Of each of these groups, with its own value integrated out."""
        if not self.tails:
            return self._log_likelihood(eta, s, rows)
        return log_sum(self._by_component(eta, s, rows))

    def terms(self, eta: Array, s: Array, rows: Array) -> Terms:
        """The posterior as a mixture, whose terms run along a new first axis."""
        if not self.tails:
            return self._terms(eta, s, rows)
        parts = []
        shares = self.shares(eta, s, rows)
        for share, component in zip(shares, self._components(eta, s), strict=True):
            weights, a, b = self._terms(*component, rows)
            parts.append(np.broadcast_arrays(share * weights, a, b))
        return Terms(*map(np.concatenate, zip(*parts, strict=True)))

    @np.errstate(divide="ignore", invalid="ignore")
    def shares(self, eta: Array, s: Array, rows: Array) -> Array:
        """The posterior probability of each component, along a new first axis."""
        joint = self._by_component(eta, s, rows)
        prior = self.tails.log_weights.reshape(-1, *[1] * (joint.ndim - 1))
        return special.softmax(np.where(self.has_data[rows], joint, prior), axis=0)

    def _components(self, eta: Array, s: Array) -> list[tuple[Array, Array]]:
        return [(eta, s), *(self.shifted(eta, shift) for shift in self.tails.shifts)]

    def _by_component(self, eta: Array, s: Array, rows: Array) -> Array:
        """Each component's log weight plus its log-likelihood, along a new first axis."""
        tails = self.tail_log_likelihoods(eta, self.tails.shifts, rows)
        logs = np.array(np.broadcast_arrays(self._log_likelihood(eta, s, rows), *tails))
        return logs + self.tails.log_weights.reshape(-1, *[1] * (logs.ndim - 1))

    def tail_log_likelihoods(self, eta: Array, shifts: Array, rows: Array) -> list[Array]:
        """Under the tail's component at each of these shifts."""
        return [self._log_likelihood(*self.shifted(eta, shift), rows) for shift in shifts]

    @abstractmethod
    def _log_likelihood(self, eta: Array, s: Array, rows: Array) -> Array:
        """Under one component of the prior."""

    @abstractmethod
    def tail_areas(self, eta: Array, s: Array, rows: Array) -> Array:
        """Under one component, the chances of data as low and as high, along a new first axis."""

    @abstractmethod
    def log_prior(self, location: Array, s: Array) -> Array:
        """The unnormalised log prior density. The slopes have flat priors."""

    @abstractmethod
    def _terms(self, eta: Array, s: Array, rows: Array) -> Terms:
        """The posterior under one component."""

    @abstractmethod
    def raw(self) -> Array:
        """Each fitted group's own estimate of `eta`."""

    def has_maximum(self) -> bool:
        """Whether the fitted groups bound every coefficient, given a design of full rank."""
        return True

    def unsmoothed(self) -> Array:
        """Those estimates, without the pull towards the pooled value that steadies small counts."""
        return self.raw()

    @abstractmethod
    def widths(self, eta: Array, s: float, rows: Array) -> tuple[Array, Array]:
        """How far `eta` and s² can move before a group's likelihood changes much."""

    @abstractmethod
    def mean(self, eta: Array) -> Array:
        """The inverse link."""

    def coefficients(self, b: Array) -> Array:
        """The intercept and the slopes, for the covariates as they were given."""
        return self.to_beta @ b + self.origin * self.design[-1]

    def prior_widths(self, s: float) -> tuple[float, float]:
        """How far the location and s² can move before `log_prior` changes much."""
        return 1.0, 1 + s**2

    def moments(self, s: float) -> float:
        """How many finite moments a new group has, if the spread can be as large as this."""
        return np.inf


def log_sum(logs: Array) -> Array:
    """log Σ exp along the first axis, in a fraction of the time that SciPy takes."""
    top = logs.max(axis=0)
    return top + np.log(np.exp(logs - top).sum(axis=0))
