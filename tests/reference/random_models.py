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


#: A grid is refined, up to so many times, until no row of its cells holds more of the mass.
MOST_IN_A_CELL = 0.04
MOST_REFINEMENTS = 3


@dataclass
class Truth:
    means: np.ndarray
    sds: np.ndarray
    #: For each variance, whether much of it comes from the outermost sixth of the normal scores.
    diverges: np.ndarray
    log_evidence: float
    is_resolved: bool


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
    def brute_force(self, cells, reach):
        """The midpoint rule, on about so many cells along each axis.

        The cells follow the prior's quantiles, and then also each estimate of the marginals.
        """
        first_edges = edges = [_prior_edges(law, cells // 2, reach) for _, law in self.priors]
        for refinements in range(MOST_REFINEMENTS + 1):
            points = np.ix_(*[(e[1:] + e[:-1]) / 2 for e in edges])
            logs = self.log_density(points) + sum(np.ix_(*[np.log(np.diff(e)) for e in edges]))
            logs = np.where(np.isfinite(logs), logs, -np.inf)
            weights = special.softmax(logs)
            marginals = [weights.sum(axis=1), weights.sum(axis=0)] if logs.ndim == 2 else [weights]
            is_resolved = max(map(np.max, marginals)) < MOST_IN_A_CELL
            if refinements and is_resolved:
                break
            edges = [_refined(e, m, cells // 2) for e, m in zip(edges, marginals, strict=True)]
        rows = []
        for masses, x, prior in zip(marginals, map(np.ravel, points), first_edges, strict=True):
            squares = masses * (x - masses @ x) ** 2
            remote = (x < prior[len(prior) // 12]) | (x > prior[-len(prior) // 12])
            diverges = (squares @ remote > 0.1 * squares.sum()) and masses @ remote < 1e-4
            rows.append((masses @ x, np.sqrt(squares.sum()), diverges))
        return Truth(*map(np.array, zip(*rows, strict=True)), special.logsumexp(logs), is_resolved)


def _prior_edges(law, count, reach):
    """Quantiles that are evenly spaced in their normal scores, out to `reach`."""
    if isinstance(law, Mixed):
        scores = np.linspace(-9, 9, count // 2)[:, None]
        return np.unique(law.parts.mean() + law.parts.std() * scores)
    tails = special.ndtr(np.linspace(-reach, 0, count // 2))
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
#: The same for an sd, relative to itself, whose tail the reference may have extrapolated.
SD_FLOOR = 1e-3
#: A grid whose own error is larger than this confirms nothing.
MOST_GRID_ERROR = 0.01


def trial(seed, max_seconds=300):
    """Hold each mean and the evidence to four times the stated error, and each sd to eight times.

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

    outcome = _judged(posterior, parts, fineness=1, reach=8)
    # Coarse grids can agree with each other and still step over a feature or cut a heavy tail
    # short, so finer and wider ones decide.
    return (
        outcome if outcome.result == "answered" else _judged(posterior, parts, fineness=4, reach=12)
    )


def _judged(posterior, parts, fineness, reach):
    faults, grid_errors, log_evidence = [], [], 0
    for part in parts:
        cells = fineness * (20_000 if len(part.names) == 1 else 500)
        grids = [part.brute_force(int(share * cells), reach) for share in (1, 0.7, 0.5)]
        truth = grids[0]
        log_evidence += truth.log_evidence
        # One mean can stay put by chance, so the grid's error is the largest of these changes.
        changes = np.ptp([[g.log_evidence, *g.means / truth.sds] for g in grids], axis=0)
        grid_errors.append(changes.max() if truth.is_resolved else np.inf)
        allowed = 4 * (posterior.error + grid_errors[-1]) + FLOOR
        sd_changes = np.ptp([g.sds / truth.sds for g in grids], axis=0)
        for k, name in enumerate(part.names):
            mean, sd = posterior[name].mean(), posterior[name].std()
            if truth.diverges[k]:
                is_wrong = np.isfinite(sd)
            else:
                # NaN is no claim. `error` is that of a mean, so an sd may be off by a little more.
                is_wrong = abs(mean - truth.means[k]) / truth.sds[k] > allowed
                is_wrong |= abs(sd / truth.sds[k] - 1) > 2 * allowed + 4 * sd_changes[k] + SD_FLOOR
            if is_wrong:
                faults.append(f"{name}: {mean} ± {sd}, not {truth.means[k]} ± {truth.sds[k]}")
    if (
        abs(posterior.log_evidence - log_evidence)
        > 4 * (posterior.error + sum(grid_errors)) + FLOOR
    ):
        faults.append(f"log evidence: {posterior.log_evidence}, not {log_evidence}")
    if max(grid_errors) > MOST_GRID_ERROR:
        return Outcome("unjudged", posterior.method, max(grid_errors))
    detail = "; ".join([*faults, posterior.method])
    return Outcome("wrong" if faults else "answered", detail, max(grid_errors))
