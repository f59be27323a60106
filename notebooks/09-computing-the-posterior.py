# %% [markdown]
# # Computing the posterior
#
# From 1947 to 1962, employment in the United States grew along with both output and population.
# **How much did it follow each?**
#
# Bayes' theorem gives the answer as a ratio, and its denominator is the hard part. We try to
# compute it, and then meet two methods that avoid it. This regression has a closed form, so each
# can be marked.

# %%
import logging

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm
from scipy import special, stats

import bayes_models as bm

logging.disable(logging.WARNING)  # PyMC's running commentary

# %%
years = bm.datasets.longley()
print(years["year"].min(), "to", years["year"].max())
scaled = (years - years.mean()) / years.std()
x, y = scaled[["gnp", "population"]], scaled["employed"]
print(f"The predictors' correlation is {x.corr().iloc[0, 1]:.3f}.")
prior = {"prior_scale": 10, "alpha": 2, "beta": 0.05}
exact = bm.exact.linear_regression(x, y, **prior)
exact.summary().round(2)

# %% [markdown]
# ## The evidence
#
# The denominator is $p(y) = \int p(y \mid \theta) \, p(\theta) \, d\theta$. A grid of a hundred
# points on each axis would need $100^4$ for our four parameters, and $100^{20}$ for a modest model.
#
# It is also the likelihood's mean over the prior, so we might just draw from the prior and average.

# %%
design = np.column_stack([np.ones(len(x)), x])
sizes = np.geomspace(10, 200_000, 60).astype(int)
for seed in range(5):
    guess = exact.prior.draw(sizes[-1], chains=1, random_seed=seed)
    means, sds = guess["coefficients"][0] @ design.T, guess["sigma"][0, :, None]
    totals = np.logaddexp.accumulate(stats.norm.logpdf(y, means, sds).sum(axis=1))
    plt.plot(sizes, totals[sizes - 1] - np.log(sizes), color="C1", lw=1)
plt.axhline(exact.log_evidence, color="C0", label=f"Exact: {exact.log_evidence:.2f}")
plt.gca().set(xscale="log", ylim=(-60, 5), xlabel="Draws from the prior", ylabel="Log evidence")
plt.title("Five attempts at the evidence")
plt.legend()
plt.show()

# %% [markdown]
# Nearly all of the prior's draws fit the data badly, so the average hangs on a few lucky ones. With
# more parameters or more data, no such luck comes.
#
# ## MCMC does without it
#
# A Markov chain moves by comparing the posterior at two points, and in that ratio the evidence
# cancels. NUTS also follows the gradient of the log density, where the evidence is a constant.

# %%
with pm.Model(coords={"coefficient": ["intercept", *x]}) as model:  # as bm.linear_regression
    sigma = pm.Deterministic("sigma", pm.InverseGamma("variance", 2, 0.05) ** 0.5)
    coefficients = pm.Normal("coefficients", 0, 10 * sigma, dims="coefficient")
    pm.Normal("y", pm.math.dot(design, coefficients), sigma, observed=y)

nuts = bm.sample(model, draws=3000, random_seed=1)
report = bm.compare(nuts, exact)
assert report.passed
report.plot("coefficients[gnp]")
plt.show()

# %% [markdown]
# ## So does variational inference
#
# Variational inference picks the member $q$ of a simple family that is closest to the posterior.
# Since
#
# $$\log p(y) = \mathrm{ELBO}(q) + \mathrm{KL}(q \,\|\, \text{posterior}), \qquad
# \mathrm{ELBO}(q) = E_q[\log p(y, \theta) - \log q(\theta)],$$
#
# raising the ELBO lowers the divergence, and needs no evidence. ADVI takes independent normals as
# its family.
#
# **A deliberate failure.** Our two coefficients are anything but independent.

# %%
advi = bm.sample(model, sampler="advi", random_seed=1)
report = bm.compare(advi, exact)
assert report.verdict == "fail"
report.plot("coefficients[gnp]")
plt.show()
print(*report.reasons[:2], sep="\n")

# %%
for name, result, marker in (("NUTS", nuts, "."), ("ADVI", advi, "x")):
    slopes = result.posterior["coefficients"].to_numpy()[0, :1000, 1:]
    plt.plot(*slopes.T, marker, ms=3, alpha=0.5, label=name)
plt.gca().set(xlabel="Slope of output", ylabel="Slope of population", title="A ridge, and a ball")
plt.legend()
plt.show()

# %% [markdown]
# The data fixes the slopes' sum, and says little of their difference. The divergence punishes $q$
# for putting mass where the posterior has none, so the ball shrinks until it fits inside the ridge.
# Its centre is right, and it is far too sure of itself.

# %%
report.table[["mean", "exact_mean", "sd", "exact_sd"]].round(2)

# %% [markdown]
# ## Summary
#
# - The evidence is an integral over all the parameters, and naive methods fail as they multiply.
# - MCMC avoids it, and becomes exact as the chain grows.
# - Variational inference avoids it too, but is only as good as its family.
#
# ## Exercises
#
# **Exercise 1.** Use the exact evidence to compare the model with the two that drop a predictor.
#
# **Exercise 2.** Rescue ADVI, by taking the predictors' sum and difference as the predictors.
#
# ### Solution 1

# %%
choices = {"both": list(x), "output": ["gnp"], "population": ["population"]}
logs = [bm.exact.linear_regression(x[own], y, **prior).log_evidence for own in choices.values()]
pd.DataFrame({"log evidence": logs, "probability": special.softmax(logs)}, list(choices)).round(2)

# %% [markdown]
# The probabilities suppose that the three were equally likely beforehand. Unlike the estimates,
# they depend strongly on `prior_scale`.
#
# ### Solution 2

# %%
turned = pd.DataFrame({"sum": x.sum(axis=1), "difference": x["gnp"] - x["population"]})
model = bm.linear_regression(turned, y, **prior)
report = bm.compare(bm.sample(model, sampler="advi", random_seed=1), bm.exact_posterior(model))
print(report.verdict)
report.table[["mean", "exact_mean", "sd", "exact_sd"]].round(3)

# %% [markdown]
# The sds are now close, though each is still a little too small, and the verdict sees that.
