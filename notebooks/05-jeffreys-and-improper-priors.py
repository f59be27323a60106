# %% [markdown]
# # Jeffreys and improper priors
#
# In a vaccine trial, 4 of 123 vaccinated people fell ill. We would like the data to speak for
# itself. **Which prior says nothing?**
#
# A flat one seems the obvious answer. We find out why it is not, what Jeffreys proposed instead,
# and how a prior that says too little can leave no posterior at all.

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
cases, people = bm.datasets.bcg().loc[1, ["vaccinated_cases", "vaccinated"]].astype(int)
print(cases, "of", people)

# %% [markdown]
# ## Flat in what?
#
# One analyst is flat in the risk $p$. Another works with the log odds, and is flat in those. By the
# change of variables, her density in $p$ is $1 / (p(1-p))$. Both claim to know nothing, and they
# disagree.

# %%
posteriors = {
    "Flat in p": stats.beta(cases + 1, people - cases + 1),
    "Jeffreys": stats.beta(cases + 0.5, people - cases + 0.5),
    "Flat in the log odds": stats.beta(cases, people - cases),
}
p = np.linspace(0, 0.12, 400)
for (name, dist), style in zip(posteriors.items(), ("--", "-", ":"), strict=True):
    plt.plot(p, dist.pdf(p), style, label=name)
plt.gca().set(xlabel="Risk", ylabel="Density", title="Three ways to know nothing")
plt.legend()
plt.show()
pd.Series({name: dist.mean() for name, dist in posteriors.items()}, name="mean").round(4)

# %% [markdown]
# ## Jeffreys' rule
#
# Jeffreys' prior is proportional to $\sqrt{I(\theta)}$, where $I$ is the Fisher information. Under
# a change of parameter, $\sqrt{I}$ gains just the factor that a density does. So everyone who
# follows the rule gets the same posterior, whatever parameter they work in.
#
# For a probability it gives $\mathrm{Beta}(1/2, 1/2)$. To test the claim, we apply the rule to the
# log odds, sample, and judge the draws of $p$ against the answer that was worked out in $p$.

# %%
with pm.Model() as model:
    log_odds = bm.jeffreys_prior(
        "log_odds", lambda x: pm.Bernoulli.dist(logit_p=x), support=(-np.inf, np.inf)
    )
    pm.Binomial("ill", people, pm.Deterministic("p", pm.math.invlogit(log_odds)), observed=cases)

exact = bm.exact.jeffreys_bernoulli([1] * cases + [0] * (people - cases))
draws = bm.sample(model, draws=2000, random_seed=1)
report = bm.compare(draws, exact)
assert report.passed
report.plot()
plt.show()

# %% [markdown]
# The check is sharp enough to tell the three priors apart. The same draws fail against the others.

# %%
for name, dist in posteriors.items():
    print(f"{name}: {bm.compare(draws, {'p': dist}).verdict}")

# %% [markdown]
# ## Improper priors
#
# The rule often gives a density whose integral is infinite. Such an *improper* prior is no
# probability distribution, but the posterior may still be one. Below, $m$ is the data's mean, $s$
# its sum and $S$ its sum of squares about $m$.
#
# | Unknown | Prior | Posterior |
# |---|---|---|
# | A normal mean | Flat | $\mathrm{Normal}(m, \sigma^2 / n)$ |
# | A normal sd | $1 / \sigma$ | $\sigma^2 \sim \mathrm{InvGamma}(n/2, \sum (x - \mu)^2 / 2)$ |
# | Both | $1 / \sigma$ | $\mu$ is Student-t; $\sigma^2 \sim \mathrm{InvGamma}((n-1)/2, S/2)$ |
# | A Poisson rate | $\lambda^{-1/2}$ | $\mathrm{Gamma}(s + 1/2, \text{exposure})$ |
#
# The prior for both is the product of the two above it. Applied to the pair at once, the rule would
# give $1 / \sigma^2$.

# %%
speed = bm.datasets.michelson()["speed"][:20]
fits = {
    "Mean": bm.exact.flat_normal(speed, sigma=100),
    "Sd": bm.exact.jeffreys_normal_scale(speed, mu=900),
    "Both": bm.exact.jeffreys_normal(speed),
    "Rate": bm.exact.jeffreys_poisson(bm.datasets.horse_kicks()["deaths"]),
}
print("Evidence:", fits["Both"].log_evidence)
pd.concat({name: fit.summary() for name, fit in fits.items()}).round(2)

# %% [markdown]
# An improper prior has no scale of its own, so there is no evidence, and no Bayes factor between
# models.
#
# ## A deliberate failure
#
# In all 82 of Arbuthnot's years, London christened more boys than girls. With a flat prior on the
# log odds of such a year, the posterior is the likelihood, and that never comes down.

# %%
years = bm.datasets.arbuthnot()
more_boys = years["boys"] > years["girls"]
print(more_boys.sum(), "of", len(years))
x = np.linspace(0, 20, 400)
plt.plot(x, special.expit(x) ** len(years))
plt.gca().set(xlabel="Log odds", ylabel="Prior × likelihood", title="An area without end")
plt.show()

# %% [markdown]
# There is no posterior. A sampler cannot know that, and returns draws all the same.

# %%
with pm.Model() as improper:
    pm.Binomial("more_boys", len(years), logit_p=pm.Flat("log_odds"), observed=more_boys.sum())

lost = bm.sample(improper, draws=300, tune=50, chains=2, random_seed=1).posterior["log_odds"]
plt.plot(np.log10(lost.to_numpy().T))
plt.gca().set(xlabel="Draw", ylabel="log10 of the log odds", title="Two chains that never settle")
plt.show()

# %% [markdown]
# These chains are plainly lost, but a posterior can be improper in a region that no chain visits.
# So it takes mathematics or quadrature to be sure. Here quadrature refuses, and Jeffreys' prior
# gives an answer.

# %%
try:
    bm.quadrature_posterior(improper)
except ValueError as error:
    print(error)
bm.exact.jeffreys_bernoulli(more_boys).summary().round(3)

# %% [markdown]
# ## Summary
#
# - A prior that is flat in one parameter is not flat in another.
# - Jeffreys' prior gives the same inference in any smooth parameterisation.
# - An improper prior is usable only if the posterior is proper, which a sampler does not check.
#
# ## Exercises
#
# **Exercise 1.** Show that the posterior interval for Michelson's mean under the $1 / \sigma$ prior
# is the classical t interval.
#
# **Exercise 2.** What happens under that prior with one measurement, and with two?
#
# ### Solution 1

# %%
print(np.round(fits["Both"]["mu"].interval(0.95), 3))
print(np.round(stats.ttest_1samp(speed, 0).confidence_interval(0.95), 3))

# %% [markdown]
# ### Solution 2

# %%
try:
    bm.exact.jeffreys_normal(speed[:1])
except ValueError as error:
    print(error)
bm.exact.jeffreys_normal(speed[:2]).summary().round()

# %% [markdown]
# One measurement leaves the posterior improper. Two make it proper, but with Cauchy tails: it has
# quantiles, and no mean.
