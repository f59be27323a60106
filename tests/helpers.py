import inspect

import numpy as np
from scipy import signal, special, stats

from bayes_models.targets.catalogue import CATALOGUE

SCHOOLS = {"x": [28, 8, -3, 7, -1, 1, 18, 12], "se": [15, 10, 16, 11, 9, 11, 10, 18]}

SUFFICIENT = [
    name
    for name, entry in CATALOGUE.items()
    if "sufficient" in inspect.signature(entry.factory).parameters and not entry.variant_of
]


def markov_draws(distribution, correlation, seed, shape=(4, 1000)):
    """Autocorrelated chains with exactly this marginal distribution."""
    noise = np.random.default_rng(seed).normal(size=shape)
    noise[:, 1:] *= np.sqrt(1 - correlation**2)
    return distribution.ppf(special.ndtr(signal.lfilter([1], [1, -correlation], noise, axis=1)))


def sampler_of(posterior, spoil=lambda draws: draws):
    """A sampler that ignores the model, and spoils exact draws of `posterior`."""

    def sampler(model, *, draws, chains, random_seed):
        return spoil(posterior.draw(draws, chains, random_seed))

    return sampler


def shuffled(array, seed=0):
    """The same values in another order, which breaks their tie to other variables."""
    flat = array.reshape(-1, *array.shape[2:])
    return np.random.default_rng(seed).permuted(flat, axis=0).reshape(array.shape)


def significant(values, digits=6):
    """Values as CmdStan writes them by default."""
    return np.char.mod(f"%.{digits}g", values).astype(float)


def resampled_draws(distribution, seed, shape=(4, 1000)):
    """Importance resampling, with repeats, from as many draws of a proposal three times as wide."""
    rng = np.random.default_rng(seed)
    z = rng.normal(0, 3, np.prod(shape))
    chosen = rng.choice(z, shape, p=special.softmax(z**2 / 18 - z**2 / 2))
    return distribution.ppf(special.ndtr(chosen))


def importance_draws(seed, shift=0.0, proposal=(0.5, 1.5), shape=(4, 1500), correlation=0.0):
    """Draws of a normal proposal, with the log weights that make them Normal(shift, 1)."""
    x = markov_draws(stats.norm(*proposal), correlation, seed, shape)
    return x, stats.norm.logpdf(x, shift) - stats.norm.logpdf(x, *proposal)


def nested_draws(seed, size, live=500):
    """Perfect nested sampling of a standard normal in a ball: the dead points and log weights."""
    rng, radius = np.random.default_rng(seed), 10 * np.sqrt(size)
    steps = np.arange(int(live * (size * np.log(12) + 12)))
    radii = radius * np.exp(-np.cumsum(rng.exponential(1 / live, len(steps))) / size)
    x = rng.normal(size=(len(steps), size))
    x *= (radii / np.linalg.norm(x, axis=1))[:, None]
    return x[None], (-(radii**2) / 2 - steps / live)[None]
