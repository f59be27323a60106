"""Posteriors by plain grids and dense algebra, from densities that are written out again."""

from dataclasses import dataclass

import numpy as np
import pymc as pm
from scipy import special, stats


def built(body):
    with pm.Model() as model:
        body()
    return model


@dataclass
class Moments:
    """Each variable's mean and sd."""

    moments: dict
    log_evidence: float

    def assert_match(self, posterior, tolerance):
        """Means and sds agree to `tolerance` sds, plus four times the stated error."""
        allowed = tolerance + 4 * posterior.error
        for name, (mean, sd) in self.moments.items():
            np.testing.assert_array_less(abs(posterior[name].mean() - mean) / sd, allowed, name)
            np.testing.assert_array_less(abs(posterior[name].std() / sd - 1), 2 * allowed, name)


def midpoints(low, high, count):
    return low + (high - low) * (np.arange(count) + 0.5) / count


def on_grid(log_density, **axes):
    """The midpoint rule. `log_density` takes a `(point, 1)` array for each axis.

    It gives a log density for each point, and may add a dict of conditional means and variances.
    """
    mesh = np.meshgrid(*axes.values(), indexing="ij")
    points = {name: values.reshape(-1, 1) for name, values in zip(axes, mesh, strict=True)}
    result = log_density(**points)
    logp, conditionals = result if isinstance(result, tuple) else (result, {})
    weights, moments = special.softmax(logp.ravel()), {}
    for name, (means, variances) in (
        {k: (v[:, 0], 0) for k, v in points.items()} | conditionals
    ).items():
        mean = weights @ means
        moments[name] = mean, np.sqrt(weights @ (variances + (means - mean) ** 2))
    cell = np.prod([values[1] - values[0] for values in axes.values()])
    return Moments(moments, special.logsumexp(logp) + np.log(cell))


def linear_gaussian(y, design, prior_covariances, noise_variances):
    """log p(y), and x's moments, for x ~ Normal(0, each prior) and y = design x + noise."""
    cross = prior_covariances @ design.T
    covariances = design @ cross + noise_variances[..., None] * np.eye(len(y))
    inverses = np.linalg.inv(covariances)
    logp = -(y @ inverses @ y + np.linalg.slogdet(2 * np.pi * covariances)[1]) / 2
    gains = cross @ inverses
    variances = np.diagonal(prior_covariances - gains @ cross.mT, axis1=-2, axis2=-1)
    return logp, gains @ y, variances


def total(law, x, *parameters):
    """The log likelihood at each `(point, 1)` value of the parameters."""
    method = law.logpmf if isinstance(law, stats.rv_discrete) else law.logpdf
    return method(x, *parameters).sum(axis=-1, keepdims=True)
