# %% [markdown]
# # Empirical Bayes and the hierarchical model
#
# Early in the 1970 baseball season, eighteen players had each batted 45 times. **What would they
# average over the rest of it?**
#
# Each player's own average is the obvious guess. We do much better by learning a prior from the
# other players, and then see where that shortcut breaks.

# %%
import logging
import warnings

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import bayes_models as bm

logging.disable(logging.WARNING)  # PyMC's running commentary

# %%
players = bm.datasets.batters()
average = players["hits"] / players["at_bats"]
se = np.sqrt(average.mean() * (1 - average.mean()) / 45)
players.head()

# %% [markdown]
# ## Learn the prior from the data
#
# Suppose $x_i \sim \mathrm{Normal}(\theta_i, \sigma^2)$ and $\theta_i \sim \mathrm{Normal}(a,
# b^2)$. With the $\theta_i$ integrated out, $x_i \sim \mathrm{Normal}(a, \sigma^2 + b^2)$, so the
# data's mean $m$ and its sum of squares $S = \sum (x_i - m)^2$ reveal the prior:
#
# $$\hat a = m, \qquad \hat b^2 = \max(0, S/n - \sigma^2), \qquad
# E[\theta_i \mid x] = \hat a + \frac{\hat b^2}{\sigma^2 + \hat b^2} (x_i - \hat a)$$
#
# Going on as if that prior were known is *empirical Bayes*.

# %%
spread = max(0, average.var(ddof=0) - se**2)
kept = spread / (se**2 + spread)
by_hand = average.mean() + kept * (average - average.mean())
assert np.allclose(by_hand, bm.exact.empirical_bayes_normal(average, se)["theta"].mean())
print(f"The mean is {average.mean():.3f}, and each player keeps {kept:.1%} of his gap from it.")

# %% [markdown]
# Luck explains nearly all the spread, so each player keeps only 5.4% of his gap from the mean.
#
# ## Or put a prior on the prior
#
# The *hierarchical* model gives $a$ and $b$, which it calls `mu` and `tau`, priors of their own. It
# then averages over every spread that the data allows. Given `tau` all is normal, so one integral
# over `tau` gives the exact answer.

# %%
full = bm.shrink_means(average, se)
bm.plots.forest(full).set(xlabel="Batting average", ylabel="", title="The hierarchical model")
plt.show()

# %% [markdown]
# The season went on, so we can mark the guesses.

# %%
guesses = {"Own average": average, "Empirical Bayes": by_hand, "Hierarchical": full.table["mean"]}
errors = pd.Series({k: ((v - players["later_average"]) ** 2).sum() for k, v in guesses.items()})
(errors / errors["Own average"]).round(2).rename("relative squared error")

# %% [markdown]
# Both cut the squared error to under a third. For point estimates, the shortcut is fine.
#
# ## A deliberate failure
#
# Eight schools each tested coaching for an exam. Their estimates vary less than their standard
# errors alone would explain, so the fitted spread is zero.

# %%
schools = bm.datasets.eight_schools()
with warnings.catch_warnings(action="ignore"):  # it warns of just this
    plug_in = bm.shrink_means(schools["effect"], schools["se"], method="ml")
hierarchical = bm.shrink_means(schools["effect"], schools["se"], prior_sd=20, tau_scale=10)

_, axes = plt.subplots(1, 2, figsize=(11, 4), layout="constrained", sharex=True)
plug_in.plot(axes[0]).set(xlabel="Points gained", title="Empirical Bayes")
hierarchical.plot(axes[1]).set(xlabel="Points gained", title="Hierarchical")
plt.show()
plug_in.table.head(2).round(1)

# %% [markdown]
# Empirical Bayes is now *certain* that every school gains 7.7 points. Zero was only the best guess
# at the spread, and the posterior of `tau` shows how much else is plausible.

# %%
bm.plots.updating(hierarchical.posterior, "tau").set_title("The spread between schools")
plt.show()

# %% [markdown]
# ## The model in PyMC
#
# The result hands over its model, ready to extend. It samples `z`, each school's distance from `mu`
# in units of `tau`, because a small `tau` creates a funnel. This is the non-centred form.

# %%
model = hierarchical.model()
print(model.str_repr())
report = bm.validate(model, target_accept=0.95, random_seed=1)
assert report.passed
report.plot("theta[A]")
plt.show()

# %% [markdown]
# ## Summary
#
# - Many related estimates reveal their own prior, and shrinking towards it cuts the error.
# - Empirical Bayes takes the fitted prior as known. With few groups its intervals are too narrow,
#   and may have no width at all.
# - The hierarchical model carries that uncertainty through.
#
# ## Exercises
#
# **Exercise 1.** Texts often leave the $\max$ out of $\hat b^2$. What does the formula then do to
# $x = (-0.5, 0, 0.5)$, with $\sigma = 1$?
#
# **Exercise 2.** Simulate five groups with $b = \sigma = 1$. How often do the two methods' 90%
# intervals cover the true values?
#
# ### Solution 1

# %%
x = np.array([-0.5, 0, 0.5])
negative = x.var() - 1
(negative / (1 + negative) * x).round(1) + 0

# %% [markdown]
# It "shrinks" the estimates to five times their size, with the wrong signs.
#
# ### Solution 2

# %%
rng, covered = np.random.default_rng(0), {"ml": [], "full": []}
with warnings.catch_warnings(action="ignore"):
    for _ in range(300):
        truth = rng.normal(size=5)
        x = rng.normal(truth)
        for method, hits in covered.items():
            table = bm.shrink_means(x, 1, method=method, prob=0.9).table
            hits.append((table["lower"] <= truth) & (truth <= table["upper"]))
{method: f"{np.mean(hits):.0%}" for method, hits in covered.items()}
