# %% [markdown]
# # From likelihood to posterior
#
# An airliner's air conditioning failed twelve times, and someone noted the hours between the
# failures. **How often does it fail, and how sure can we be?**
#
# We start from the likelihood, see what its peak leaves out, and arrive at the posterior.

# %%
import logging
import warnings

import matplotlib.pyplot as plt
import numpy as np
import pymc as pm
from scipy import stats

import bayes_models as bm

logging.disable(logging.WARNING)  # PyMC's running commentary

# %%
times = bm.datasets.air_conditioning()["hours"] / 100  # in hundreds of hours
print(times.tolist())
print(f"{len(times)} failures in {times.sum():.2f}: a rate of {1 / times.mean():.3f}")

# %% [markdown]
# If failures come at a steady rate $\lambda$, each waiting time is exponential, and the likelihood
# is $L(\lambda) = \lambda^n e^{-\lambda \sum x}$. It peaks at $n / \sum x$, the maximum likelihood
# estimate (MLE). Here that is 0.925 failures per hundred hours.
#
# ## The same peak, different evidence
#
# The MLE keeps only the peak. Take one normal measurement of 1.2, and one waiting time of 1/1.2.
# Both likelihoods peak at 1.2, and yet they say different things.


# %%
def measurement(mu):
    return stats.norm(mu, 1)


def waiting(rate):
    return stats.expon(scale=1 / rate)


theta = np.linspace(-2.5, 8, 400)
rates = theta[theta > 0]
plt.plot(theta, measurement(theta).pdf(1.2), label="A normal measurement")
plt.plot(rates, waiting(rates).pdf(1 / 1.2), "--", label="A waiting time")
plt.gca().set(xlabel="Parameter", ylabel="Likelihood", title="Two likelihoods with one peak")
plt.legend()
plt.show()

# %% [markdown]
# The second has far more weight above its peak than below. An estimate can use that by averaging
# over the whole curve, with a weight $g$ of our choice:
#
# $$\hat\theta = \frac{\int \theta \, g(\theta) L(\theta) \, d\theta}
# {\int g(\theta) L(\theta) \, d\theta}$$

# %%
with warnings.catch_warnings(action="ignore"):  # from one waiting time, the error is infinite
    for family, x in ((measurement, 1.2), (waiting, 1 / 1.2)):
        print(f"{family.__name__}: {bm.weighted_estimate(family, [x], random_seed=0).estimate:.1f}")

# %% [markdown]
# With a flat weight, the two now give 1.2 and 2.4. Such an estimate is still a function of the
# data, so it varies from sample to sample and has a standard error like any other.

# %%
weighted = bm.weighted_estimate(waiting, times, random_seed=0)
print(f"{weighted.estimate:.2f}, with a standard error of {weighted.se:.1f}")

# %% [markdown]
# ## Bayes' theorem
#
# Let the weight be a probability density that says what we believed beforehand, and call it the
# prior. The weighted likelihood, scaled to integrate to one, is then the posterior:
#
# $$p(\lambda \mid x) = \frac{p(\lambda) L(\lambda)}{\int p(\lambda) L(\lambda) \, d\lambda}$$
#
# The denominator is the *evidence*. Say that such units fail about once per hundred hours, give or
# take a lot: a Gamma(2, 2) prior. The posterior is then a Gamma too.

# %%
exact = bm.exact.gamma_exponential(times, alpha=2, beta=2)
bm.plots.updating(exact).set(xlabel="Failures per 100 hours", title="What twelve failures teach")
plt.show()
exact.summary().round(2)

# %% [markdown]
# Given the model and the prior, the rate lies between 0.51 and 1.48 with a probability of 95%.
#
# ## The same answer from a sampler
#
# Most posteriors have no formula, so we draw from them instead. Here is the model in PyMC, with
# the draws of its sampler, NUTS, laid over the answer that we know.

# %%
with pm.Model() as model:  # bm.gamma_exponential(times, alpha=2, beta=2) builds this too
    lam = pm.Gamma("lam", alpha=2, beta=2)
    pm.Exponential("waits", lam, observed=times)

report = bm.validate(model, exact, random_seed=1)
assert report.passed
report.plot()
plt.show()

# %% [markdown]
# The right panel magnifies any gap between the draws and the exact distribution. A right sampler
# stays inside the band.
#
# ## Two readings of probability
#
# That 95% is a *degree of belief* about one fixed rate. Probability can also mean *long-run
# frequency*, and we may ask how often the interval would catch the true rate over many aircraft.
#
# **A deliberate failure.** We ask this of our prior, and of a stubborn one with the same mean. The
# total of twelve waiting times has a Gamma distribution, and it is all that the posterior needs.


# %%
def coverage(strength):
    def interval(total):
        return stats.gamma(strength + 12, scale=1 / (strength + total)).interval(0.95)

    def totals(rate):
        return stats.gamma(12, scale=1 / rate)

    return bm.risk(interval, totals, np.linspace(0.2, 3, 29), vectorized=True, random_seed=0)


curves = {"Gamma(2, 2)": coverage(2), "Gamma(50, 50)": coverage(50)}
bm.plots.risk(curves, "coverage").set(xlabel="True rate", title="How often the 95% interval covers")
plt.show()

# %% [markdown]
# The mild prior keeps near its promise over a wide range. The stubborn one does better than
# promised if it happens to be right, and almost never covers if it is not.
#
# ## Concentration
#
# With enough data, the posterior closes in on the true value, whichever of the two priors we took.

# %%
simulated = np.random.default_rng(2).exponential(1 / 2, 5000)  # the true rate is 2
sizes = np.geomspace(1, 5000, 30).astype(int)
for strength, style in ((2, "-"), (50, "--")):
    fits = [bm.exact.gamma_exponential(simulated[:n], alpha=strength, beta=strength) for n in sizes]
    plt.plot(sizes, [fit["lam"].mean() for fit in fits], style, label=f"Prior strength {strength}")
    plt.fill_between(sizes, *np.transpose([fit["lam"].interval(0.95) for fit in fits]), alpha=0.2)
plt.axhline(2, color="grey", ls=":", label="True rate")
plt.gca().set(xscale="log", xlabel="Failures seen", ylabel="Rate", title="Means and 95% intervals")
plt.legend()
plt.show()

# %% [markdown]
# ## Summary
#
# - The likelihood holds more than its peak, and a weighted estimate uses all of it.
# - With a prior as the weight, that estimate is the posterior mean.
# - A posterior states a belief, and can still be judged by how often it is right.
# - Data outweighs any prior that does not rule the truth out, but it may take a lot of data.
#
# ## Exercises
#
# **Exercise 1.** Show that the weighted estimate with the Gamma(2, 2) density as its weight is the
# posterior mean.
#
# **Exercise 2.** What is the probability that the unit now runs for two hundred hours?
# Compare the answer that averages over the posterior with the one that plugs in the MLE.
#
# ### Solution 1

# %%
weight = stats.gamma(2, scale=1 / 2)
estimate = bm.weighted_estimate(waiting, times, weight=weight, random_seed=0).estimate
print(f"{estimate:.6f} and {exact['lam'].mean():.6f}")

# %% [markdown]
# ### Solution 2

# %%
print(f"Averaged: {exact.predictive().sf(2):.3f}. Plugged in: {np.exp(-2 / times.mean()):.3f}.")

# %% [markdown]
# The average gives 0.173 against 0.157. It allows that the rate may be lower than it looks.
