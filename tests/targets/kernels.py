"""Small Markov kernels, each with a switch for a fault that people write."""

from functools import partial

import numpy as np

WARMUP = 200


def sampler(step, thin=1):
    """`step(target, x, scale, rng)` gives the next state. `scale` suits each coordinate."""

    def sample(target, *, draws, chains, random_seed):
        rng, result = np.random.default_rng(random_seed), np.empty((chains, draws, target.dim))
        scale = conditional_sds(target, target.initial_point(rng))
        for chain in result:
            x = target.initial_point(rng)
            for k in range(-WARMUP, draws):
                for _ in range(thin):
                    x = step(target, x, scale, rng)
                chain[max(k, 0)] = x
        return result

    return sample


def conditional_sds(target, x):
    gradient, step = target.logp_and_grad(x)[1], 1e-6
    moved = [target.logp_and_grad(y)[1][k] for k, y in enumerate(x + step * np.eye(len(x)))]
    return np.maximum((gradient - moved) / step, 1e-4) ** -0.5


def accepted(log_ratio, rng):
    return -rng.exponential() < log_ratio


def metropolis(target, x, scale, rng, right):
    """The proposal drifts, so it is not symmetric."""
    z = rng.normal(size=len(x)) + 0.2 / np.sqrt(len(x))
    proposal = x + 2 * scale * z / np.sqrt(len(x))
    hastings = -0.4 * z.sum() / np.sqrt(len(x)) if right else 0
    return proposal if accepted(target.logp(proposal) - target.logp(x) + hastings, rng) else x


@np.errstate(all="ignore")
def hmc(target, x, scale, rng, steps=3, reversible=True, corrected=True, keep_rejections=True):
    """With one step, this is Langevin's kernel."""
    size = (1.2 if steps == 1 else rng.uniform(0.5, 1.6)) * scale / len(x) ** 0.25
    start, first_gradient = target.logp_and_grad(x)
    for _ in range(100):
        y, gradient, momentum = x, first_gradient, rng.normal(size=len(x))
        energy = momentum @ momentum / 2 - start
        for _ in range(steps):
            momentum = momentum + size * gradient * (0.5 if reversible else 1)
            logp, gradient = target.logp_and_grad(y := y + size * momentum)
            momentum = momentum + size * gradient * (0.5 if reversible else 0)
        if not corrected or accepted(energy + logp - momentum @ momentum / 2, rng):
            return y
        if keep_rejections:
            break
    return x


def gibbs(target, x, scale, rng, right):
    """Metropolis within Gibbs. A stale sweep conditions on the last sweep's values."""
    new, logp = x.copy(), target.logp(x)
    for k in range(len(x)):
        given, current = (new if right else x).copy(), logp
        for _ in range(2):
            proposal = given.copy()
            proposal[k] += 2.4 * scale[k] * rng.normal()
            if accepted((proposed := target.logp(proposal)) - current, rng):
                given, current = proposal, proposed
        new[k], logp = given[k], current if right else logp
    return new


# Each gives the right sampler, or the faulty one.
KERNELS = {
    "Hastings ratio": lambda right: sampler(partial(metropolis, right=right), thin=4),
    "accept step": lambda right: sampler(partial(hmc, steps=1, corrected=right), thin=3),
    "reversible leapfrog": lambda right: sampler(partial(hmc, reversible=right)),
    "rejected proposals": lambda right: sampler(
        partial(hmc, steps=2, keep_rejections=right), thin=2
    ),
    "fresh values": lambda right: sampler(partial(gibbs, right=right), thin=2),
}
