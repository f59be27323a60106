# %% [markdown]
# # Conjugate priors
#
# John Arbuthnot counted London's christenings over 82 years, and found more boys than girls in
# every one. **What is the chance that a newborn is a boy?**
#
# For this model, Bayes' theorem comes down to addition. We see why, use it to combine studies, and
# find the family of models for which it works.

# %%
import logging

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from scipy.special import gammaln

import bayes_models as bm

logging.disable(logging.WARNING)  # PyMC's running commentary

# %%
years = bm.datasets.arbuthnot()
boys, births = years["boys"], years["boys"] + years["girls"]
print(f"{len(years)} years: {boys.sum():,} boys in {births.sum():,} christenings")

# %% [markdown]
# ## Updating is adding
#
# The likelihood of $s$ boys and $f$ girls is proportional to $p^s (1-p)^f$. A
# $\mathrm{Beta}(\alpha, \beta)$ prior has the same form, $p^{\alpha-1} (1-p)^{\beta-1}$, so their
# product is $\mathrm{Beta}(\alpha + s, \beta + f)$. A prior that keeps its family like this is
# *conjugate*. It acts as imagined data, and the uniform prior is one imagined boy and one girl.
#
# We give the first year a prior worth 5,000 boys and 5,000 girls, to see the two pull.

# %%
first = bm.exact.beta_binomial(boys.iloc[0], births.iloc[0], alpha=5000, beta=5000)
bm.plots.updating(first).set(xlabel="Chance of a boy", title="One year against a strong prior")
plt.show()

# %% [markdown]
# The year holds about as many births as the prior imagines, so the posterior lands halfway.
#
# ## Combining studies
#
# One year's posterior is the next year's prior. Starting from a uniform prior, updating year by
# year ends at the same place as taking all the years at once.

# %%
stepwise = bm.exact.beta_binomial(boys.iloc[0], births.iloc[0])
for year in years.index[1:]:
    stepwise = stepwise.update(boys[year], births[year])
pooled = bm.exact.beta_binomial(boys, births)
print(stepwise["p"].args, pooled["p"].args)
pooled.summary().round(4)

# %% [markdown]
# The chance of a boy is 0.5163, and one half is far outside the interval. NUTS knows nothing of
# conjugacy, and finds the same.

# %%
model = bm.beta_binomial(boys, births)
print(model.str_repr())
report = bm.validate(model, random_seed=1)
assert report.passed
report.plot()
plt.show()

# %% [markdown]
# ## The usual pairs
#
# With $n$ observations whose sum is $s$:
#
# | Data | Prior | Posterior |
# |---|---|---|
# | Bernoulli | $\mathrm{Beta}(\alpha, \beta)$ | Add $s$ to $\alpha$, and $n - s$ to $\beta$ |
# | Poisson | Gamma, rate $\beta$ | Add $s$ to $\alpha$, and the exposure to $\beta$ |
# | Exponential | Gamma, rate $\beta$ | Add $n$ to $\alpha$, and $s$ to $\beta$ |
# | Multinomial | $\mathrm{Dirichlet}(\alpha)$ | Add the counts to $\alpha$ |
# | Normal, known $\sigma$ | Normal | Add $n / \sigma^2$ to the precision; weigh the means by it |
# | Normal | Normal and inverse-gamma | The same family; the mean is Student-t |

# %%
data = bm.datasets
speed, kicks = data.michelson()["speed"], data.horse_kicks()["deaths"]
pairs = {
    "Spam": bm.exact.beta_bernoulli(data.spambase()["spam"]),
    "Deaths by horse kick": bm.exact.gamma_poisson(kicks, alpha=2, beta=2),
    "Faults per hour": bm.exact.gamma_exponential(data.air_conditioning(), alpha=2, beta=200),
    "Mendel's peas": bm.exact.dirichlet_multinomial(data.mendel_peas()["count"]),
    "Light, known spread": bm.exact.normal_normal(speed, sigma=80, prior_mean=800, prior_sd=100),
    "Light": bm.exact.normal_inverse_gamma(speed, prior_mean=800, prior_count=1, alpha=2, beta=1e4),
}
pd.concat({name: posterior.summary() for name, posterior in pairs.items()}).round(3)

# %% [markdown]
# ## Why it works: the exponential family
#
# All of these have a density $h(x) \exp(\eta T(x) - A(\eta))$, so the data enters only through
# $\sum T(x)$ and $n$. A prior proportional to $\exp(\eta t_0 - n_0 A(\eta))$ is then conjugate:
# add $\sum T(x)$ to $t_0$, and $n$ to $n_0$.
#
# That makes priors which have no name. For the *shape* $\eta$ of Gamma waiting times with scale
# 150, $T(x) = \log x$ and $A(\eta) = \log\Gamma(\eta) + \eta \log 150$.

# %%
shape = bm.exact.exponential_family(
    data.air_conditioning()["hours"],
    statistic=np.log,
    log_partition=lambda eta: gammaln(eta) + eta * np.log(150),
    prior_total=np.log(100),  # one imagined wait of 100 hours
    prior_count=1,
    support=(0, np.inf),
)
bm.plots.updating(shape).set(xlabel="Shape", title="A conjugate prior without a name")
plt.show()

# %% [markdown]
# ## A deliberate failure
#
# Combining studies assumes that each measures the true value, with independent errors. Michelson
# ran five experiments on the speed of light, and we add them one at a time. On his scale, today's
# value is 734.5.

# %%
steps = [
    bm.exact.normal_normal(speed[: 20 * k], sigma=80, prior_mean=800, prior_sd=100)["mu"]
    for k in range(1, 6)
]
errors = [1.96 * step.std() for step in steps]
plt.errorbar(range(1, 6), [step.mean() for step in steps], errors, fmt="o", label="95% interval")
plt.axhline(734.5, color="grey", ls=":", label="Today's value")
plt.gca().set(xlabel="Experiments combined", xticks=range(1, 6), ylabel="km/s, less 299,000")
plt.title("More and more sure, and wrong")
plt.legend()
plt.show()

# %% [markdown]
# The runs shared one apparatus, and so its bias. The posterior is exact for the model, and the
# model is wrong. No check of a sampler can show that.
#
# ## Summary
#
# - A conjugate prior is imagined data, and updating adds the real data to it.
# - The order and the batching of the data make no difference.
# - Every exponential family has such a prior.
# - Pooling shrinks independent errors, and leaves shared ones as they are.
#
# ## Exercises
#
# **Exercise 1.** Predict the deaths by horse kick in one corps in one year, and compare that with
# the 280 corps-years on record.
#
# **Exercise 2.** Mendel's laws put the four kinds of pea at 9 : 3 : 3 : 1. Is each of those shares
# inside its 95% interval?
#
# ### Solution 1

# %%
deaths = np.arange(5)
predicted = len(kicks) * pairs["Deaths by horse kick"].predictive().pmf(deaths)
print(len(kicks), "corps-years")
pd.DataFrame({"predicted": predicted.round(), "seen": np.bincount(kicks)}).rename_axis("deaths")

# %% [markdown]
# ### Solution 2

# %%
peas = pairs["Mendel's peas"].summary().assign(law=np.array([9, 3, 3, 1]) / 16)
peas.assign(inside=peas["law"].between(peas["lower"], peas["upper"])).round(3)
