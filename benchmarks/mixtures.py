"""The reference for ordered normal mixtures, against a long run of parallel tempering.

NUTS does not cross between a mixture's modes, so it cannot judge them. The tempered chains leave
the labels free, and each draw is sorted by its means.
"""

import argparse
from dataclasses import dataclass

import numba
import numpy as np
import pymc as pm

import bayes_models as bm
from benchmarks.everyday_models import data, standardised

#: The powers of the likelihood. At the last, a chain moves freely between the modes.
POWERS = np.array([1, 0.68, 0.45, 0.3, 0.2, 0.12])
SWEEPS, WARM_UP, BATCHES = 4_000_000, 20_000, 20
#: The columns of a state. The weights are exponential amounts, divided by their sum.
AMOUNT, MEAN, SD = range(3)


@dataclass(frozen=True)
class Mixture:
    """The priors are normal for the means, half-normal for the sds, and flat for the weights."""

    y: np.ndarray
    centres: tuple[float, ...]
    spread: float
    scale: float

    def model(self) -> pm.Model:
        size = len(self.centres)
        start = np.quantile(self.y, (np.arange(size) + 0.5) / size)
        ordered = pm.distributions.transforms.ordered
        with pm.Model() as model:
            w = pm.Dirichlet("w", np.ones(size))
            mu = pm.Normal("mu", self.centres, self.spread, transform=ordered, initval=start)
            sigma = pm.HalfNormal("sigma", self.scale, shape=size)
            pm.NormalMixture("y", w, mu, sigma=sigma, observed=self.y)
        return model


def mixtures() -> dict[str, Mixture]:
    rng = np.random.default_rng(5)
    petals = data("datasets", "iris")["Petal.Length"].to_numpy()
    # Ties would give the density a pole, so each length is spread over its rounding interval.
    petals = petals + rng.uniform(-0.05, 0.05, len(petals))
    two = np.r_[rng.normal(0, 1, 45), rng.normal(5, 0.6, 7)]
    three = np.r_[rng.normal(0, 1, 40), rng.normal(6, 0.7, 9), rng.normal(-6, 1.5, 12)]
    return {
        "galaxies": Mixture(data("MASS", "galaxies").dat.to_numpy() / 1000, (10, 20, 30), 10, 5),
        "rainfall": Mixture(standardised(data("datasets", "precip").iloc[:, -1]), (0, 0), 2, 1),
        "petals": Mixture(standardised(petals)[::2], (0, 0, 0), 2, 1),
        "two clusters": Mixture(standardised(two), (0, 0), 2, 1),
        "three clusters": Mixture(standardised(three), (0, 0, 0), 2, 1),
    }


@numba.njit(fastmath=True)
def set_densities(y: np.ndarray, component: np.ndarray, out: np.ndarray) -> None:
    for i in range(len(y)):
        out[i] = np.exp(-(((y[i] - component[MEAN]) / component[SD]) ** 2) / 2) / component[SD]


@numba.njit(fastmath=True)
def log_likelihood(state: np.ndarray, densities: np.ndarray) -> float:
    """One logarithm serves eight observations, whose floor keeps their product from underflow."""
    size, count = densities.shape
    total = -count * np.log(state[:, AMOUNT].sum())
    for first in range(0, count, 8):
        product = 1.0
        for i in range(first, min(first + 8, count)):
            density = 1e-30
            for k in range(size):
                density += state[k, AMOUNT] * densities[k, i]
            product *= density
        total += np.log(product)
    return total


@numba.njit
def log_prior(state: np.ndarray, centres: np.ndarray, spread: float, scale: float) -> float:
    """Of the means, and of the logarithms of the amounts and sds."""
    total = 0.0
    for amount, mean, sd in state:
        rank = 0
        for other in state[:, MEAN]:
            rank += other < mean
        total -= ((mean - centres[rank]) / spread) ** 2 / 2 + (sd / scale) ** 2 / 2 + amount
        total += np.log(amount * sd)
    return total


@numba.njit
def tempered_draws(
    y: np.ndarray, centres: np.ndarray, spread: float, scale: float, rng: np.random.Generator
) -> np.ndarray:
    """As `(draw, column, component)`, by Metropolis steps in one component at a time."""
    size = len(centres)
    states = np.ones((len(POWERS), size, 3))
    densities = np.empty((len(POWERS), size, len(y)))
    logls = np.empty(len(POWERS))
    for chain, state in enumerate(states):
        state[:, MEAN] = np.quantile(y, (np.arange(size) + 0.5) / size)
        state[:, SD] = y.std()
        for k in range(size):
            set_densities(y, state[k], densities[chain, k])
        logls[chain] = log_likelihood(state, densities[chain])

    chains = np.arange(len(POWERS))
    old_component, old_densities = np.empty(3), np.empty(len(y))
    draws = np.empty((SWEEPS, 3, size))
    for sweep in range(SWEEPS):
        for t, chain in enumerate(chains):
            power = POWERS[t]
            state, own = states[chain], densities[chain]
            for k in range(size):
                old_component[:], old_densities[:] = state[k], own[k]
                old = power * logls[chain] + log_prior(state, centres, spread, scale)
                step = np.exp(rng.uniform(-3, 1)) / 2
                state[k, AMOUNT] *= np.exp(step * rng.normal())
                state[k, MEAN] += step * scale * rng.normal()
                state[k, SD] *= np.exp(step * rng.normal())
                set_densities(y, state[k], own[k])
                logl = log_likelihood(state, own)
                new = power * logl + log_prior(state, centres, spread, scale)
                if new - old > -rng.exponential():
                    logls[chain] = logl
                else:
                    state[k], own[k] = old_component, old_densities
        for t in range(sweep % 2, len(POWERS) - 1, 2):
            gain = (POWERS[t] - POWERS[t + 1]) * (logls[chains[t + 1]] - logls[chains[t]])
            if gain > -rng.exponential():
                chains[t], chains[t + 1] = chains[t + 1], chains[t]
        cold = states[chains[0]]
        draws[sweep] = cold[np.argsort(cold[:, MEAN])].T
        draws[sweep, AMOUNT] /= cold[:, AMOUNT].sum()
    return draws[WARM_UP:]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seeds", type=int, default=3)
    seeds = range(parser.parse_args().seeds)
    for name, mixture in mixtures().items():
        centres = np.array(mixture.centres, float)
        draws = tempered_draws(
            mixture.y,
            centres,
            float(mixture.spread),
            float(mixture.scale),
            np.random.default_rng(0),
        )
        draws = draws.reshape(len(draws), -1)
        means, sds = draws.mean(axis=0), draws.std(axis=0)
        batches = draws.reshape(BATCHES, -1, len(sds))
        own_errors = batches.mean(axis=1).std(axis=0, ddof=1) / np.sqrt(BATCHES) / sds
        sd_errors = batches.std(axis=1).std(axis=0, ddof=1) / np.sqrt(BATCHES) / sds
        print(f"{name}: sds {sds.round(4)}, with errors up to {sd_errors.max():.1%}", flush=True)
        for seed in seeds:
            try:
                posterior = bm.reference_posterior(mixture.model(), random_seed=seed)
            except bm.NoReferenceError as refusal:
                print(f"  refused: {refusal}", flush=True)
                continue
            summary = posterior.summary()
            z = (summary["mean"] - means) / sds / np.hypot(posterior.error, own_errors)
            sd_gaps = (summary["sd"] / sds - 1).abs()
            print(
                f"  error {posterior.error:.3f}, largest z {z.abs().max():.1f}, largest gap in an "
                f"sd {sd_gaps.max():.1%}, NaN sds {sd_gaps.isna().sum()}",
                flush=True,
            )


if __name__ == "__main__":
    main()
