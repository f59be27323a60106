# %% [markdown]
# # Is my sampler right?
#
# We write a sampler by hand for the failure rate of an air conditioner. It runs, its chains agree,
# and the numbers look sensible. **How would we know if it were wrong?**
#
# It is wrong. See whether you can spot the bug before the verdict does.

# %%
import logging

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pymc as pm

import bayes_models as bm

logging.disable(logging.WARNING)  # PyMC's running commentary

# %% [markdown]
# The waiting times are exponential, and their rate has a Gamma(2, 2) prior. A rate is positive, so
# our Metropolis sampler takes its random steps in the rate's logarithm.

# %%
times = bm.datasets.air_conditioning()["hours"].to_numpy() / 100


def log_density(u, x):
    lam = np.exp(u)
    return (np.log(lam) - 2 * lam) + (len(x) * np.log(lam) - lam * x.sum())  # prior + likelihood


def metropolis(target, x, *, draws, chains, random_seed):
    rng, kept = np.random.default_rng(random_seed), []
    u = rng.normal(size=chains)
    for _ in range(100 + draws):
        proposal = u + rng.normal(0, 0.7, chains)
        accept = np.log(rng.random(chains)) < target(proposal, x) - target(u, x)
        kept.append(u := np.where(accept, proposal, u))
    return {"lam": np.exp(kept[100:]).T}


# %% [markdown]
# ## The usual checks

# %%
draws = metropolis(log_density, times, draws=5000, chains=4, random_seed=0)
plt.plot(draws["lam"][:, :500].T, lw=0.6)
plt.gca().set(xlabel="Draw", ylabel="Rate", title="Four healthy chains")
plt.show()
print(f"R-hat {az.rhat(draws['lam']):.3f}, effective sample size {az.ess(draws['lam']):.0f}")

# %% [markdown]
# All is well by these. But R-hat asks whether the chains agree with *each other*, and chains that
# share a bug do.
#
# ## A deliberate failure
#
# This model's posterior is known, so we can ask whether they agree with *it*.

# %%
exact = bm.exact.gamma_exponential(times, alpha=2, beta=2)
report = bm.compare(draws, exact)
assert report.verdict == "fail"
report.plot()
plt.show()
print(*report.reasons, sep="\n")
report.table[["mean", "exact_mean", "sd", "exact_sd"]].round(2)

# %% [markdown]
# The mean is 0.87, and should be 0.94. That would pass a test with a tolerance of 10%.
#
# The bug is a dropped Jacobian. We step in $u = \log\lambda$, so we need the density of $u$. That
# is the density of $\lambda$ times $d\lambda / du = e^u$.


# %%
def mended(u, x):
    return log_density(u, x) + u


report = bm.compare(metropolis(mended, times, draws=5000, chains=4, random_seed=0), exact)
assert report.passed
report.plot()
plt.show()
print(*report.reasons, sep="\n")

# %% [markdown]
# A pass is no proof, so the report says how large an error these draws would have shown.
#
# ## Without a known answer
#
# *Simulation-based calibration* needs no reference. Draw a true rate from the prior, simulate data
# from it, fit that, and note the truth's rank among the draws. If the sampler is right, every rank
# is equally likely.

# %%
model = bm.gamma_exponential(times, alpha=2, beta=2)
print(model.str_repr())


def sampler(target):
    return lambda model, **settings: metropolis(target, model["x"].get_value(), **settings)


_, axes = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained", sharey=True)
for ax, target in zip(axes, (log_density, mended), strict=True):
    result = bm.sbc(model, sampler=sampler(target), replications=500, draws=500, random_seed=0)
    bm.plots.ranks(result, "lam", ax=ax).set_title(f"{target.__name__}: {result.verdict}")
plt.show()

# %% [markdown]
# With the bug, the truth too often ranks high, so the draws are too low. It took 500 fits to see
# what one fit showed against the exact answer.
#
# ## Your own model under test
#
# The bug may be in the model instead. Here we mean the same Gamma prior, and slip into the scale
# where PyMC wants the rate. `validate` checks the density as well as the draws, so it can tell
# whose fault a failure is.

# %%
with pm.Model() as mine:
    lam = pm.Gamma("lam", alpha=2, beta=1 / 2)
    pm.Exponential("waits", lam, observed=times)

report = bm.validate(mine, exact, random_seed=1)
print(f"{report.verdict}, and the fault is the {report.fault}'s.", report.reasons[0], sep="\n")

# %% [markdown]
# Most models have no closed form. Then numerical integration supplies the reference. It
# comes from the model's own density, so it judges the sampler alone. Here the waits are Weibull,
# which lets the rate change with the time since the last repair.

# %%
with pm.Model() as ageing:
    shape, scale = pm.LogNormal("shape", 0, 0.5), pm.LogNormal("scale", 0, 1)
    pm.Weibull("waits", shape, scale, observed=times)

report = bm.testing.assert_posterior(ageing, random_seed=1)  # raises, unless it passes
report.plot("shape")
plt.show()

# %% [markdown]
# That one line can go into a test suite. Chance makes it fail at most once in a thousand runs. It
# also raises if the sampler mixes too poorly to be judged.
#
# ## Summary
#
# - R-hat and the effective sample size show that chains have settled, and not on what.
# - Test a sampler on a model whose answer is known. Calibration needs none, but costs many fits.
# - Check a model's density apart from its sampler.
#
# ## Exercises
#
# **Exercise 1.** Another classic bug keeps only the accepted moves, and drops the repeats. Plant it
# in the mended sampler. Is it caught?
#
# **Exercise 2.** How does the smallest detectable error in the mean fall with the number of draws?
#
# ### Solution 1

# %%
chains = metropolis(mended, times, draws=20_000, chains=4, random_seed=0)["lam"]
moves = np.array([chain[1:][np.diff(chain) != 0][:7000] for chain in chains])
report = bm.compare({"lam": moves}, exact)
print(report.verdict, *report.reasons, sep="\n")

# %% [markdown]
# The chain lingers longest where the density is high, so dropping the repeats leaves the draws too
# wide.
#
# ### Solution 2

# %%
for count in (1000, 4000, 16_000):
    shift = bm.compare(exact.draw(count, random_seed=0), exact).detectable_shift
    print(f"4 × {count:,} draws: {shift:.3f} sd")

# %% [markdown]
# Four times the draws halve it.
