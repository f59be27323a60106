"""Random small models, each written twice: in PyMC, and in SciPy for brute force on a grid.

A model has one, two or three independent parts. Each part has one or two parameters, so a grid
holds it, while the parts together need any of the reference's routes.
"""

from dataclasses import dataclass

import numpy as np
import pymc as pm
import pytensor.tensor as pt
from scipy import special, stats

import bayes_models as bm


class Mixed:
    """A mixture of two normal distributions, with as much of SciPy's interface as is used here."""

    def __init__(self, weight, means, sds):
        self.weights, self.parts = np.array([weight, 1 - weight]), stats.norm(means, sds)

    def logpdf(self, x):
        return special.logsumexp(self.parts.logpdf(x[..., None]), axis=-1, b=self.weights)

    def rvs(self, random_state):
        return random_state.choice(self.parts.rvs(random_state=random_state), p=self.weights)


def _mixture(weight, means, sds):
    return lambda k: pm.NormalMixture(k, [weight, 1 - weight], means, sds), Mixed(
        weight, means, sds
    )


# From a location m, a scale s and a shape a: the variable of a given name, and its distribution.
PRIORS = {
    "Normal": lambda m, s, a: (lambda k: pm.Normal(k, m, s), stats.norm(m, s)),
    "StudentT": lambda m, s, a: (
        lambda k: pm.StudentT(k, nu=a + 1, mu=m, sigma=s),
        stats.t(a + 1, m, s),
    ),
    "Cauchy": lambda m, s, a: (lambda k: pm.Cauchy(k, m, s), stats.cauchy(m, s)),
    "Laplace": lambda m, s, a: (lambda k: pm.Laplace(k, m, s), stats.laplace(m, s)),
    "Logistic": lambda m, s, a: (lambda k: pm.Logistic(k, m, s), stats.logistic(m, s)),
    "Gumbel": lambda m, s, a: (lambda k: pm.Gumbel(k, m, s), stats.gumbel_r(m, s)),
    "Uniform": lambda m, s, a: (lambda k: pm.Uniform(k, m, m + 3 * s), stats.uniform(m, 3 * s)),
    "TruncatedNormal": lambda m, s, a: (
        lambda k: pm.TruncatedNormal(k, m, s, lower=m - a * s),
        stats.truncnorm(-a, np.inf, m, s),
    ),
    "HalfNormal": lambda m, s, a: (lambda k: pm.HalfNormal(k, s), stats.halfnorm(0, s)),
    "HalfCauchy": lambda m, s, a: (lambda k: pm.HalfCauchy(k, s), stats.halfcauchy(0, s)),
    "Exponential": lambda m, s, a: (lambda k: pm.Exponential(k, 1 / s), stats.expon(0, s)),
    "Gamma": lambda m, s, a: (lambda k: pm.Gamma(k, a, 1 / s), stats.gamma(a, 0, s)),
    "InverseGamma": lambda m, s, a: (
        lambda k: pm.InverseGamma(k, a + 1, s),
        stats.invgamma(a + 1, 0, s),
    ),
    "LogNormal": lambda m, s, a: (
        lambda k: pm.LogNormal(k, m / 2, a / 4),
        stats.lognorm(a / 4, 0, np.exp(m / 2)),
    ),
    "Weibull": lambda m, s, a: (lambda k: pm.Weibull(k, a, s), stats.weibull_min(a, 0, s)),
    "Beta": lambda m, s, a: (lambda k: pm.Beta(k, a, s + 0.5), stats.beta(a, s + 0.5)),
    "two humps": lambda m, s, a: _mixture(0.3, [m - 2 * s, m + 2 * s], [s / a / 3, s / 2]),
    "spike and slab": lambda m, s, a: _mixture(0.5, [0, 0], [s * 10 ** -(1 + a / 2), s]),
}

# From a parameter t and a covariate x, in NumPy or PyTensor.
OPERATIONS = {
    "itself": lambda xp, t, x: t + 0 * x,
    "slope": lambda xp, t, x: t * x,
    "square": lambda xp, t, x: t**2 + x,
    "abs": lambda xp, t, x: xp.abs(t - x),
    "tanh": lambda xp, t, x: 2 * xp.tanh(t + x),
    "decay": lambda xp, t, x: 2 * xp.exp(-xp.abs(t * x)),
    "hinge": lambda xp, t, x: xp.maximum(t, x),
    "switch": lambda xp, t, x: xp.where(x > 0, t, -t / 2),
    "log": lambda xp, t, x: xp.log1p((t * x) ** 2),
    "wave": lambda xp, t, x: xp.sin(4 * xp.arctan(t) * x),
    "fast wave": lambda xp, t, x: 2 * xp.sin(40 * xp.arctan(t) * x),
}
COMBINATIONS = {
    "sum": lambda first, second: first + second,
    "product": lambda first, second: first * second,
}


class Censored:
    """A normal variable that is recorded as 1 wherever it exceeds 1."""

    def __init__(self, mean, sd):
        self.latent = stats.norm(mean, sd)

    def logpdf(self, y):
        return np.where(y < 1, self.latent.logpdf(y), self.latent.logsf(1))

    def rvs(self, random_state):
        return np.minimum(self.latent.rvs(random_state=random_state), 1)


def _positive(m):
    return np.logaddexp(0, m) + 0.05


def _positive_tensor(m):
    return pt.softplus(m) + 0.05


# From a predictor m and a positive s: the observed variable, and its distribution.
LIKELIHOODS = {
    "Normal": (lambda k, m, s, y: pm.Normal(k, m, s, observed=y), stats.norm),
    "StudentT": (
        lambda k, m, s, y: pm.StudentT(k, nu=3, mu=m, sigma=s, observed=y),
        lambda m, s: stats.t(3, m, s),
    ),
    "Cauchy": (lambda k, m, s, y: pm.Cauchy(k, m, s, observed=y), stats.cauchy),
    "Logistic": (lambda k, m, s, y: pm.Logistic(k, m, s, observed=y), stats.logistic),
    "censored": (
        lambda k, m, s, y: pm.Censored(k, pm.Normal.dist(m, s), None, 1, observed=y),
        Censored,
    ),
    "Poisson": (
        lambda k, m, s, y: pm.Poisson(k, _positive_tensor(m) * s, observed=y),
        lambda m, s: stats.poisson(_positive(m) * s),
    ),
    "Binomial": (
        lambda k, m, s, y: pm.Binomial(k, 5, 0.01 + 0.98 * pt.sigmoid(m / s), observed=y),
        lambda m, s: stats.binom(5, 0.01 + 0.98 * special.expit(m / s)),
    ),
    "Gamma": (
        lambda k, m, s, y: pm.Gamma(k, 2, s / _positive_tensor(m), observed=y),
        lambda m, s: stats.gamma(2, 0, _positive(m) / s),
    ),
}

#: The parameters in each part, and how often a model has that layout.
LAYOUTS = {(1,): 0.52, (2,): 0.33, (1, 1): 0.04, (2, 2): 0.08, (2, 1, 2): 0.03}
#: Names that other libraries choke on.
NAMES = ["half", "1|g_sigma", "bs(x, df=5)", "x[0]", "θ", "a b"]


def _choice(rng, options):
    return list(options)[rng.integers(len(options))]


@dataclass
class Part:
    """One or two parameters, and data that depend on them alone."""

    names: list
    priors: list
    operations: list
    #: How the parameters' terms make the predictor, or "scale" if the second is the likelihood's.
    combination: str
    likelihood: str
    scale: float
    x: np.ndarray
    description: str
    y: np.ndarray = None

    @classmethod
    def random(cls, rng, names):
        kinds = [_choice(rng, PRIORS) for _ in names]
        priors = [
            PRIORS[kind](rng.normal(), rng.uniform(0.3, 3), rng.uniform(0.7, 4)) for kind in kinds
        ]
        # Conjugate and Gaussian blocks need the plainest operations, so those come more often.
        operations = [_choice(rng, [*OPERATIONS, "itself", "slope", "slope"]) for _ in names]
        is_positive = kinds[-1] in (
            "HalfNormal",
            "HalfCauchy",
            "Gamma",
            "InverseGamma",
            "LogNormal",
        )
        combination = "scale" if is_positive and len(names) == 2 else _choice(rng, COMBINATIONS)
        likelihood = _choice(rng, [*LIKELIHOODS, "Normal", "Normal"])
        x = rng.normal(size=(len(names), rng.choice([2, 5, 12])))
        description = f"{kinds} {operations} {combination} {likelihood}"
        part = cls(
            names,
            priors,
            operations,
            combination,
            likelihood,
            rng.uniform(0.2, 1.5),
            x,
            description,
        )
        truth = [law.rvs(random_state=rng) for _, law in priors]
        part.y = LIKELIHOODS[likelihood][1](*part.arguments(np, truth)).rvs(random_state=rng)
        return part

    def arguments(self, xp, values):
        terms = [
            OPERATIONS[name](xp, value, x)
            for name, value, x in zip(self.operations, values, self.x, strict=True)
        ]
        if self.combination == "scale":
            return terms[0], values[1]
        return COMBINATIONS[self.combination](*terms) if terms[1:] else terms[0], self.scale

    def build(self):
        values = [make(name) for name, (make, _) in zip(self.names, self.priors, strict=True)]
        LIKELIHOODS[self.likelihood][0](
            f"y of {self.names[0]}", *self.arguments(pt, values), self.y
        )

    def log_density(self, values):
        """At arrays of values that broadcast against each other."""
        law = LIKELIHOODS[self.likelihood][1](*self.arguments(np, [v[..., None] for v in values]))
        each = law.logpmf(self.y) if self.y.dtype.kind == "i" else law.logpdf(self.y)
        priors = [law.logpdf(value) for (_, law), value in zip(self.priors, values, strict=True)]
        return sum(priors) + each.sum(axis=-1)

    @np.errstate(all="ignore")
    def brute_force(self, cells):
        """The means, sds and log evidence by the midpoint rule, on about so many cells an axis.

        The cells follow the prior's quantiles, and then also a first estimate of each marginal.
        """
        edges = [_prior_edges(law, cells // 2) for _, law in self.priors]
        for is_last in (False, True):
            points = np.ix_(*[(e[1:] + e[:-1]) / 2 for e in edges])
            logs = self.log_density(points) + sum(np.ix_(*[np.log(np.diff(e)) for e in edges]))
            logs = np.where(np.isfinite(logs), logs, -np.inf)
            weights = special.softmax(logs)
            marginals = [weights.sum(axis=1), weights.sum(axis=0)] if logs.ndim == 2 else [weights]
            if not is_last:
                edges = [_refined(e, m, cells // 2) for e, m in zip(edges, marginals, strict=True)]
        means = [m @ p.ravel() for m, p in zip(marginals, points, strict=True)]
        sds = [
            np.sqrt(m @ (p.ravel() - mean) ** 2)
            for m, p, mean in zip(marginals, points, means, strict=True)
        ]
        return np.array(means), np.array(sds), special.logsumexp(logs)


def _prior_edges(law, count):
    """Quantiles out to 1e-15, evenly spaced in their normal scores."""
    if isinstance(law, Mixed):
        scores = np.linspace(-9, 9, count // 2)[:, None]
        return np.unique(law.parts.mean() + law.parts.std() * scores)
    tails = special.ndtr(np.linspace(-8, 0, count // 2))
    edges = np.append(law.ppf(tails), law.isf(tails[:-1]))
    return np.unique(edges[np.isfinite(edges)])


def _refined(edges, masses, count):
    """With each cell split evenly, into more pieces the more mass lies in it or beside it."""
    shares = np.sqrt(np.convolve(masses, [1, 1, 1], "same"))
    pieces = 1 + np.floor(count * shares / shares.sum()).astype(int)
    firsts = np.append(0, np.cumsum(pieces))
    return np.unique(np.interp(np.arange(firsts[-1] + 1), firsts, edges))


def random_parts(seed):
    rng = np.random.default_rng(seed)
    names = iter(rng.permutation(NAMES).tolist())
    sizes = list(LAYOUTS)[rng.choice(len(LAYOUTS), p=list(LAYOUTS.values()))]
    return [Part.random(rng, [next(names) for _ in range(size)]) for size in sizes]


@dataclass
class Outcome:
    #: "answered", "refused", "wrong", or "unjudged" if it was answered but the grid is too coarse.
    result: str
    detail: str
    #: The largest error of the grid itself, in sds, which is allowed for.
    grid_error: float = 0.0


#: What the reference may be off by beside its `error`, in sds or nats: the grid's own rounding.
FLOOR = 1e-6
#: A grid whose own error is larger than this confirms nothing.
MOST_GRID_ERROR = 0.01


def trial(seed, max_seconds=300):
    """Hold each mean to four times the stated error, and the sds and the evidence less tightly.

    The grid's own error, which is its change from two coarser ones, is allowed for four times too.
    """
    parts = random_parts(seed)
    with pm.Model() as model:
        for part in parts:
            part.build()
    try:
        posterior = bm.reference_posterior(model, max_seconds=max_seconds, random_seed=seed)
    except bm.NoReferenceError as error:
        # Every prior here is proper.
        is_wrong = isinstance(error, bm.ImproperPosteriorError)
        return Outcome("wrong" if is_wrong else "refused", str(error))

    faults, grid_errors, evidences = [], [], 0
    for part in parts:
        cells = 20_000 if len(part.names) == 1 else 500
        grids = [part.brute_force(int(share * cells)) for share in (1, 0.7, 0.5)]
        means, sds, evidence = (np.array(values) for values in zip(*grids, strict=True))
        evidences += evidence
        # One mean can stay put by chance, so the grid's error is the largest of these changes.
        grid_errors.append(max(np.ptp(evidence), *np.ptp(means, axis=0) / sds[0]))
        for k, name in enumerate(part.names):
            sd, marginal = sds[0, k], posterior[name]
            if (
                abs(marginal.mean() - means[0, k]) / sd
                > 4 * (posterior.error + grid_errors[-1]) + FLOOR
            ):
                faults.append(f"mean of {name}: {marginal.mean()}, not {means[0, k]} ± {sd}")
            # `error` is that of a mean. A finite sd is held to ten times it, and 0.1%.
            allowed = 10 * posterior.error + 4 * np.ptp(sds[:, k]) / sd + 1e-3
            if np.isfinite(marginal.std()) and abs(marginal.std() / sd - 1) > allowed:
                faults.append(f"sd of {name}: {marginal.std()}, not {sd}")
    if (
        abs(posterior.log_evidence - evidences[0])
        > 4 * (posterior.error + np.ptp(evidences)) + 1e-4
    ):
        faults.append(f"log evidence: {posterior.log_evidence}, not {evidences[0]}")
    detail = "; ".join([*faults, posterior.method])
    result = "unjudged" if max(grid_errors) > MOST_GRID_ERROR else "answered"
    return Outcome("wrong" if faults else result, detail, max(grid_errors))
