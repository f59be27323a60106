"""Targets with a chosen geometry. Each reference is written out apart from its model."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
import pandas as pd
import pymc as pm
from scipy import fft, linalg, special, stats

from ..arrays import Array, Points
from ..distributions import Conditional, Posterior, Variable
from ..distributions.families.mixture import mixed_normals
from ..distributions.posterior import factors_of, variables_of, with_prior
from ..validation.references.given import of_distributions
from .target import Definition


def _define(
    name: str, tags: str, summary: str, body: Callable[[], object], exact: Callable[[], Posterior]
) -> Definition:
    def build() -> pm.Model:
        with pm.Model() as model:
            body()
        return model

    return Definition(name, (*tags.split(), "synthetic"), summary, build, exact)


def _of_scipy(law: Callable[[], object]) -> Posterior:
    given = of_distributions({"x": law()})
    [variable] = variables_of(given).values()
    factors = factors_of(given)
    return Posterior({"x": replace(variable, joint=None)}, factors or None, log_evidence=0.0)


def _independent(name: str, tags: str, summary: str, sds: Array) -> Definition:
    exact = partial(_of_scipy, lambda: stats.norm(0 * sds, sds))
    return _define(name, tags, summary, lambda: pm.Normal("x", 0, sds), exact)


def _autocorrelated(size: int, rho: float, tags: str) -> Definition:
    def body() -> None:
        pm.AR("x", [rho], sigma=np.sqrt(1 - rho**2), init_dist=pm.Normal.dist(), shape=size)

    def law() -> object:
        return stats.multivariate_normal(np.zeros(size), linalg.toeplitz(rho ** np.arange(size)))

    summary = f"A normal whose neighbouring components have the correlation {rho}"
    return _define(f"correlated_normal_{size}", tags, summary, body, partial(_of_scipy, law))


def _ill_conditioned(size: int, tags: str) -> Definition:
    def covariance() -> Array:
        # The cosine transform is a rotation that mixes all the axes, and needs no seed.
        rotation = fft.dct(np.eye(size), norm="ortho")
        return rotation * np.geomspace(1e-3, 1e3, size) @ rotation.T

    def body() -> None:
        # As a matrix product, since the solve in `MvNormal` would cost several times as much.
        whitening = np.linalg.inv(np.linalg.cholesky(covariance()))
        pm.Potential("normal", pm.logp(pm.Normal.dist(), whitening @ pm.Flat("x", shape=size)))

    def exact() -> Posterior:
        return with_prior(
            None, _of_scipy(lambda: stats.multivariate_normal(cov=covariance())), None
        )

    summary = "A rotated normal whose covariance has the condition number 10⁶"
    return _define(f"ill_conditioned_normal_{size}", tags, summary, body, exact)


def _student_t(name: str, tags: str, df: float, size: int) -> Definition:
    scale = (np.eye(size) + 1) / 2
    return _define(
        name,
        tags,
        f"A multivariate Student-t with ν = {df:g} and correlations of 0.5",
        lambda: pm.MvStudentT("x", nu=df, mu=np.zeros(size), scale=scale),
        partial(_of_scipy, lambda: stats.multivariate_t(np.zeros(size), scale, df)),
    )


def _simplex(name: str, tags: str, summary: str, alpha: Array) -> Definition:
    exact = partial(_of_scipy, lambda: stats.dirichlet(alpha))
    return _define(name, tags, summary, lambda: pm.Dirichlet("x", alpha), exact)


def _given_a_normal(
    sd: float, parameters: Callable[[Array], tuple[Array, Array]], size: int, nodes: int
) -> Posterior:
    """v ~ Normal(0, sd²), and each of x | v is normal with the `parameters` mean and sd.

    The marginal of x is a mixture over so many `nodes` of v, out to 9 sds, beyond which lies 2e-19.
    """
    z = np.linspace(-9, 9, nodes)[:, None]
    means, sds, _ = np.broadcast_arrays(*parameters(sd * z), np.zeros(size))
    marginal = mixed_normals(special.softmax(-(z[:, 0] ** 2) / 2), means, sds)
    variables = {"v": Variable(stats.norm(0, sd)), "x": Variable(marginal, (pd.RangeIndex(size),))}
    given = Conditional("x", lambda v: stats.norm(*parameters(v[:, None])), ("v",), (size,))
    return Posterior(variables, [Conditional("v", stats.norm(0, sd)), given], log_evidence=0.0)


def _funnel(name: str, tags: str, summary: str, sd: float, size: int) -> Definition:
    return _define(
        name,
        tags,
        summary,
        lambda: pm.Normal("x", 0, pm.math.exp(pm.Normal("v", 0, sd) / 2), shape=size - 1),
        partial(_given_a_normal, sd, lambda v: (0 * v, np.exp(v / 2)), size - 1, 91),
    )


def _banana(name: str, tags: str, summary: str, sd: float, bend: float, nodes: int) -> Definition:
    return _define(
        name,
        tags,
        summary,
        lambda: pm.Normal("x", bend * (pm.Normal("v", 0, sd) ** 2 - sd**2), shape=1),
        partial(_given_a_normal, sd, lambda v: (bend * (v**2 - sd**2), 1 + 0 * v), 1, nodes),
    )


@dataclass(frozen=True, eq=False)
class _NormalMixture:
    """Normals with unit variances about the rows of `means`, as a chain of conditionals."""

    weights: Array
    means: Array
    needs = ("x",)

    def logpdf(self, points: Points) -> Array:
        logs = stats.norm.logpdf(points["x"][:, None], self.means).sum(axis=2)
        return special.logsumexp(logs + np.log(self.weights), axis=1)

    def pit(self, points: Points) -> dict[str, Array]:
        z = points["x"][:, None] - self.means
        # Each component is weighted by how well it fits the earlier coordinates.
        logs = np.log(self.weights)[:, None] - (np.cumsum(z**2, axis=2) - z**2) / 2
        return {"x": np.sum(special.softmax(logs, axis=1) * special.ndtr(z), axis=1)}

    def draw(self, earlier: Points, size: int, rng: np.random.Generator) -> dict[str, Array]:
        return {"x": rng.normal(rng.choice(self.means, size, p=self.weights))}


def _modes(name: str, tags: str, summary: str, weights: Array, means: Array) -> Definition:
    def body() -> None:
        x = pm.Flat("x", shape=means.shape[1])
        logs = np.log(weights) + pm.logp(pm.Normal.dist(means), x).sum(axis=1)
        pm.Potential("mixture", pm.math.logsumexp(logs))

    def exact() -> Posterior:
        marginal = mixed_normals(weights, means, np.ones(means.shape))
        variable = Variable(marginal, (pd.RangeIndex(means.shape[1]),))
        return Posterior({"x": variable}, [_NormalMixture(weights, means)])

    return _define(name, tags, summary, body, exact)


_THREE_WEIGHTS = np.array([0.5, 0.3, 0.2])
_CORNERS = np.array([[-1.0, -1], [1, -1], [0, 1]])

DEFINITIONS = [
    _independent("standard_normal_10", "easy", "Independent standard normals", np.ones(10)),
    _independent("standard_normal_100", "easy", "Independent standard normals", np.ones(100)),
    _independent(
        "ill_scaled_normal_1000",
        "easy large",
        "Independent normals with sds from 0.01 to 100",
        np.geomspace(0.01, 100, 1000),
    ),
    _autocorrelated(2, 0.8, "easy"),
    _autocorrelated(50, 0.7, "easy"),
    _autocorrelated(1000, 0.5, "easy large"),
    _ill_conditioned(20, "hard"),
    _ill_conditioned(100, "hard"),
    _student_t("student_t_10", "easy", 10, 10),
    _student_t("cauchy_5", "hard", 1, 5),
    _funnel("funnel", "hard", "Neal's (2003) funnel", 3, 10),
    _funnel("wide_funnel", "easy", "A funnel whose scale varies little", 0.5, 5),
    _banana("banana", "hard", "Haario's twisted normal, with b = 0.03", 10, 0.03, 1001),
    _banana("gentle_banana", "easy", "A normal with a slight bend", 1, 0.3, 121),
    _modes(
        "overlapping_modes",
        "easy multimodal",
        "Three normals, 3 sd apart",
        _THREE_WEIGHTS,
        1.5 * _CORNERS,
    ),
    _modes(
        "separated_modes",
        "hard multimodal",
        "Three normals, 12 sd apart",
        _THREE_WEIGHTS,
        6 * _CORNERS,
    ),
    _modes(
        "separated_modes_10",
        "hard multimodal",
        "Two normals, 13 sd apart",
        np.array([0.7, 0.3]),
        np.outer([-2, 2], np.ones(10)),
    ),
    _simplex("simplex", "easy", "A Dirichlet with the concentrations 1 to 10", np.arange(1.0, 11)),
    _simplex("sparse_simplex", "hard", "A Dirichlet with its mass at the edges", np.full(10, 0.1)),
]
