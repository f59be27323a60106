# %% [markdown]
# # Estimates, intervals and loss
#
# A pump at a power plant failed once in about a thousand hours of running. The planner wants one
# number for its failure rate, and a range. **Which number should we give?**
#
# The posterior offers several. What it costs to be wrong decides among them.

# %%
import logging

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm
from scipy import stats

import bayes_models as bm

logging.disable(logging.WARNING)  # PyMC's running commentary

# %%
pump = bm.datasets.pumps().loc[7]
data = {"x": [pump["failures"]], "exposure": pump["thousand_hours"], "alpha": 1, "beta": 1}
rate = bm.exact.gamma_poisson(**data)["lam"]
pump

# %% [markdown]
# The prior is worth one failure in a thousand hours. With so little data the posterior is skewed,
# and its three centres differ.

# %%
centres = {
    "Mode (MAP)": bm.map_estimate(rate),
    "Median": bm.bayes_estimate(rate, "absolute"),
    "Mean": bm.bayes_estimate(rate, "squared"),
}
x = np.linspace(0, 4, 400)
plt.plot(x, rate.pdf(x))
for (name, value), style in zip(centres.items(), (":", "--", "-"), strict=True):
    plt.vlines(value, 0, rate.pdf(value), "black", style, label=f"{name}: {value:.2f}")
plt.gca().set(xlabel="Failures per 1,000 hours", ylabel="Density", title="Three centres")
plt.legend()
plt.show()
pd.Series(centres).round(2)

# %% [markdown]
# ## Loss picks one
#
# A *loss* $\ell(\theta, a)$ is the cost of reporting $a$ when the truth is $\theta$. Its average
# over the posterior is the *posterior expected loss*, which some texts call the Bayes risk. The
# *Bayes estimate* makes it least.
#
# For squared loss that is the mean, 0.98. For absolute loss it is the median, 0.82. Our planner
# stocks spare parts, and finds a shortage four times as costly as a surplus.


# %%
def stock(theta, estimate):
    return np.where(theta > estimate, 4 * (theta - estimate), estimate - theta)


losses = {"squared": "squared", "absolute": "absolute", "stock": stock}
bm.plots.loss(rate, losses).set_title("Each loss has its own best estimate")
plt.show()
print(f"Best for stock: {bm.bayes_estimate(rate, stock):.2f}; 80% quantile: {rate.ppf(0.8):.2f}")

# %% [markdown]
# She should plan for 1.46, the 80% quantile. There the chance of a surplus is four times that of a
# shortage, so one more spare gains as much as it costs.
#
# ## Intervals
#
# An equal-tailed interval leaves out as much on each side. A highest-density interval is the
# shortest one with the same probability.

# %%
for kind in ("eti", "hdi"):
    lower, upper = bm.credible_interval(rate, 0.9, kind=kind)
    print(f"{kind}: {lower:.2f} to {upper:.2f}, of width {upper - lower:.2f}")

# %% [markdown]
# ## The same from draws
#
# The same functions take a sampler's draws, where no formula is to be had. Their answers then carry
# Monte Carlo error, which is largest for a quantile out in the tail.

# %%
with pm.Model() as model:  # bm.gamma_poisson(**data) builds this too
    lam = pm.Gamma("lam", alpha=1, beta=1)
    pm.Poisson("failures", lam * pump["thousand_hours"], observed=pump["failures"])

draws = bm.sample(model, draws=2000, random_seed=1)
report = bm.compare(draws, {"lam": rate})
assert report.passed
report.plot()
plt.show()

# %%
pd.DataFrame(
    {
        source: {name: bm.bayes_estimate(dist, loss) for name, loss in losses.items()}
        for source, dist in {"exact": rate, "NUTS": draws.posterior["lam"]}.items()
    }
).round(2)

# %% [markdown]
# ## Bias and variance
#
# An estimator can also be judged before the data, by its loss averaged over all the data that a
# true rate could give. That is its *risk*. For squared loss it splits in two: mean squared error =
# bias² + variance.

# %%
hours, grid = pump["thousand_hours"], np.linspace(0.05, 4, 80)


def failures(true_rate):
    return stats.poisson(true_rate * hours)


risks = {
    "MLE": bm.risk(lambda count: count / hours, failures, grid),
    "Posterior mean": bm.risk(lambda count: (1 + count) / (1 + hours), failures, grid),
}
bm.plots.risk(risks, "mse").set(xlabel="True rate", title="A little bias saves a lot of variance")
plt.show()
risks["Posterior mean"].table.iloc[19::20, :3].round(3)

# %% [markdown]
# The MLE is unbiased, and yet worse unless the true rate is far from what the prior expects.
#
# ## A deliberate failure
#
# The MAP is tempting, since it needs no integral. But a density changes shape when the parameter
# is transformed, and its peak moves. Samplers work with the logarithm of a rate, so we look for
# the peak there, and transform it back.

# %%
log_rate = np.linspace(-4, 2, 60_001)
density = rate.pdf(np.exp(log_rate)) * np.exp(log_rate)  # the change of variables
print(f"Peak in the rate: {bm.map_estimate(rate):.2f}")
print(f"Peak in its logarithm, transformed back: {np.exp(log_rate[density.argmax()]):.2f}")

# %% [markdown]
# One posterior has given two "most likely" rates, 0.49 and 0.98. Quantiles have no such trouble.
# `map_estimate` always means the peak in the parameter as it was stated.
#
# ## Summary
#
# - Squared loss asks for the mean, absolute loss for the median, and lopsided loss for a quantile.
# - Equal-tailed intervals survive a transformation, and highest-density ones are shorter.
# - Risk averages over data, and posterior expected loss over the parameter.
# - The MAP depends on the parameterisation.
#
# ## Exercises
#
# **Exercise 1.** Had the pump never failed, what would the MAP and the mean be? Which would you
# report?
#
# **Exercise 2.** Find the Bayes estimate under the relative loss $(\theta - a)^2 / \theta$. Show
# that it is $1 / E[1 / \theta]$.
#
# ### Solution 1

# %%
unfailed = bm.exact.gamma_poisson(**data | {"x": [0]})["lam"]
print(f"MAP {bm.map_estimate(unfailed):.2f}, mean {unfailed.mean():.2f}")

# %% [markdown]
# The MAP lies on the boundary, and claims a pump that never fails. The mean, 0.49, is fit to plan
# with.
#
# ### Solution 2
#
# The derivative of $E[\theta - 2a + a^2 / \theta]$ is zero where $a \, E[1 / \theta] = 1$.

# %%
best = bm.bayes_estimate(rate, lambda theta, a: (theta - a) ** 2 / theta)
print(f"{best:.4f} and {1 / rate.expect(lambda theta: 1 / theta):.4f}")
