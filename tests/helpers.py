import inspect

import numpy as np
from scipy import signal, special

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
