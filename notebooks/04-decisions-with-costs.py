# %% [markdown]
# # Decisions with costs
#
# In an early trial of the BCG vaccine, 4 of 123 vaccinated people caught tuberculosis, against 11
# of 139 unvaccinated. **Is that enough to start vaccinating?**
#
# A probability alone cannot say. It also takes the cost of each mistake.

# %%
import logging

import matplotlib.pyplot as plt
import numpy as np
import pymc as pm
from scipy import stats

import bayes_models as bm

logging.disable(logging.WARNING)  # PyMC's running commentary

# %%
trial = bm.datasets.bcg().loc[1]
trial.round(2)

# %% [markdown]
# ## Which arm is better?
#
# This is an A/B test. Each arm's chance of staying well gets a uniform prior, and so a Beta
# posterior.

# %%
sizes = trial[["vaccinated", "unvaccinated"]].astype(int)
well = sizes - trial[["vaccinated_cases", "unvaccinated_cases"]].to_numpy(int)
arms = {arm: bm.exact.beta_binomial(well[arm], sizes[arm])["p"] for arm in sizes.index}

x = np.linspace(0.8, 1, 400)
for (arm, dist), style in zip(arms.items(), ("-", "--"), strict=True):
    plt.plot(x, dist.pdf(x), style, label=arm)
plt.gca().set(xlabel="Chance of staying well", ylabel="Density", title="The two arms")
plt.legend()
plt.show()

# %%
choice = bm.choose(arms["vaccinated"], arms["unvaccinated"])
print(f"The vaccine is better with probability {choice.prob_a_better:.2f}")
print(f"Needless cases per 1,000, if we vaccinate: {1000 * choice.loss_a:.1f}")
print(f"Needless cases per 1,000, if we do not: {1000 * choice.loss_b:.1f}")

# %% [markdown]
# The vaccine is better with probability 0.94. The two mistakes also differ in size. Set against
# the arm that is truly better, vaccinating is expected to cost 0.8 cases per thousand people, and
# holding back 45.9.
#
# In PyMC the two arms make one small model. We judge its draws by the exact marginals.

# %%
with pm.Model() as model:
    for arm in arms:
        pm.Binomial(f"{arm}_well", sizes[arm], pm.Beta(arm, 1, 1), observed=well[arm])

draws = bm.sample(model, draws=2000, random_seed=1)
report = bm.compare(draws, arms, false_alarm=0.001)
assert report.passed
report.plot("vaccinated")
plt.show()
print(f"{bm.prob_greater(*(draws.posterior[arm] for arm in arms)):.1f} by NUTS")

# %% [markdown]
# ## Two hypotheses
#
# A vaccine has to be worth its trouble, so say that it must cut the risk by a fifth. That splits
# the log risk ratio $\theta$ into two parts: $H = 1$ below $\log 0.8$, and $H = 0$ above. A
# hypothesis's probability is the integral over its part, before the data or after.
#
# We take the estimate of $\theta$ as normal, with a prior centred on no effect.

# %%
prior = {"sigma": trial["se"], "prior_mean": 0, "prior_sd": 1}
effect = bm.exact.normal_normal([trial["log_risk_ratio"]], **prior)
null = (np.log(0.8), np.inf)
ax = bm.plots.updating(effect)
ax.axvspan(null[0], ax.get_xlim()[1], ymax=0.88, color="grey", alpha=0.12)
ax.set(xlabel="Log risk ratio", title="H = 0, not worth it, is shaded")
plt.show()

# %%
test = bm.classify(effect["mu"], null=null, prior=effect.prior["mu"])
print(f"Pr(H=1): {1 - test.prior_prob_null:.2f} before, {test.prob_alternative:.2f} after")
print(f"Bayes factor: {test.bayes_factor:.1f}")

# %% [markdown]
# The trial took the probability from 0.41 to 0.82. It multiplied the odds by 6.4, the *Bayes
# factor*.
#
# ## The Bayes rule
#
# Choosing $H = 1$ wrongly is a type I error, at a cost $c_1$. Choosing $H = 0$ wrongly is a type II
# error, at a cost $c_2$. The expected losses are $c_1 \Pr(H = 0 \mid x)$ and
# $c_2 \Pr(H = 1 \mid x)$, so we choose $H = 1$ when
#
# $$\Pr(H = 1 \mid x) \ge \frac{c_1}{c_1 + c_2}.$$

# %%
for cost in (1, 3, 19):
    test = bm.classify(effect["mu"], null=null, cost_type_i=cost, cost_type_ii=1)
    print(
        f"c1 = {cost:2}: threshold {test.threshold:.2f}, choose H={test.decision}, "
        f"expected loss {test.expected_loss:.2f}"
    )

# %% [markdown]
# The same data says yes or no, depending on the costs. The customary threshold of 0.95 is itself a
# claim about them: that a type I error is 19 times as bad as a type II.
#
# ## A deliberate failure
#
# Suppose that the real ratio is 3, and that we demand 0.95 from habit. A rule's *average risk*,
# over both the data and the prior, weighs its two error rates by their costs and by how probable
# each hypothesis is.


# %%
def estimates(theta):
    return stats.norm(theta, trial["se"])


def judge(threshold):
    # The posterior mean is a fixed share of the estimate, so a rule is a cut-off on the estimate.
    share = 1 / (1 + trial["se"] ** 2)
    cut_off = (null[0] - stats.norm.ppf(threshold) * effect["mu"].std()) / share
    settings = {"null": null, "cost_type_i": 3, "prior": effect.prior["mu"], "vectorized": True}
    grid = np.linspace(-3, 1, 41)
    return bm.risk(
        lambda x: x <= cut_off, estimates, grid, **settings, replications=4000, random_seed=0
    )


rules = {f"Threshold {threshold}": judge(threshold) for threshold in (0.5, 0.75, 0.95)}
bm.plots.risk(rules, "prob_reject").set(
    xlabel="True log risk ratio", title="Who says yes, and when"
)
plt.show()
for name, result in rules.items():
    print(f"{name}: average risk {result.average:.2f}")

# %% [markdown]
# The Bayes rule, at 0.75, has the least average risk. The cautious rule seldom adopts a poor
# vaccine, but it passes over so many good ones that it costs more.
#
# ## Summary
#
# - The probability that an arm is better ignores by how much. Expected loss does not.
# - Hypotheses are parts of the parameter's range, and their probabilities are integrals.
# - The costs set the threshold, and that rule has the least risk on average over the prior.
#
# ## Exercises
#
# **Exercise 1.** Add the second trial. Does the decision change when $c_1 = 19$?
#
# **Exercise 2.** Up to what $c_1$ does the first trial alone say yes, when $c_2 = 1$?
#
# ### Solution 1

# %%
second = bm.datasets.bcg().loc[2]
both = effect.update([second["log_risk_ratio"]], sigma=second["se"])
test = bm.classify(both["mu"], null=null, cost_type_i=19)
print(f"Pr(H=1) = {test.prob_alternative:.3f}, so choose H={test.decision}")

# %% [markdown]
# It does. Even the cautious rule now says yes.
#
# ### Solution 2
#
# The two expected losses are equal where $c_1$ is the posterior odds.

# %%
test = bm.classify(effect["mu"], null=null)
print(f"{test.prob_alternative / test.prob_null:.1f}")
