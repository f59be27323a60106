# %% [markdown]
# # Exchangeability and admissibility
#
# We open twenty e-mails, and note which are spam. To predict the next, we suppose an unknown spam
# rate, and give it a prior. **Why should there be a prior at all?**
#
# Two theorems answer. One starts from symmetry, and the other from the wish not to be beaten.

# %%
import logging

import matplotlib.pyplot as plt
import numpy as np
from scipy import stats

import bayes_models as bm

logging.disable(logging.WARNING)  # PyMC's running commentary

# %%
spam = bm.datasets.spambase()["spam"].sample(20, random_state=0).to_numpy(int)
print(spam, spam.sum(), "are spam")

# %% [markdown]
# ## An urn without a parameter
#
# A sequence is *exchangeable* if its order does not change its probability. Pólya's urn makes one.
# It starts with two balls marked 1 and three marked 0. Each ball that is drawn goes back with
# another of its kind, so the draws depend on each other, and no rate appears anywhere.

# %%
urn = bm.polya_urn(ones=2, zeros=3)
for name, order in {"As seen": spam, "Sorted": np.sort(spam), "Reversed": spam[::-1]}.items():
    print(f"{name}: {urn.probability(order):.6e}")

# %% [markdown]
# Yet each run of the urn settles on a rate of its own.

# %%
runs = urn.draw(1000, sequences=4000, random_seed=0)
shares = runs.cumsum(axis=1) / np.arange(1, 1001)
_, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
left.plot(shares[:20].T, color="C0", lw=0.7)
left.set(xlabel="Draws", ylabel="Share of ones so far", title="Twenty runs")
right.hist(shares[:, -1], 40, density=True, color="C1", alpha=0.6, label="Final shares")
right.plot(p := np.linspace(0, 1, 200), urn.mixing.pdf(p), label="Beta(2, 3)")
right.set(xlabel="Share of ones", ylabel="Density", title="Where the runs settle")
right.legend()
plt.show()

# %% [markdown]
# ## De Finetti's theorem
#
# Every endless exchangeable sequence of zeros and ones behaves like this. There is a random $P$,
# given which the draws are independent:
#
# $$\Pr(x_1, \dots, x_n) = \int p^s (1-p)^{n-s} \, dF(p)$$
#
# So whoever finds the order irrelevant acts as if there were a parameter, with a prior $F$. For our
# urn, $F$ is Beta(2, 3). Counting balls, integrating over $P$ and the Bayesian model's evidence all
# give one number.

# %%
exact = bm.exact.beta_bernoulli(spam, alpha=2, beta=3)
print(f"{urn.probability(spam):.6e}")
print(f"{bm.sequence_probability(spam, urn.mixing):.6e}")
print(f"{np.exp(exact.log_evidence):.6e}")

# %% [markdown]
# The posterior mean, here from NUTS, is the share of ones now in the urn.

# %%
model = bm.beta_bernoulli(spam, alpha=2, beta=3)
print(model.str_repr())
report = bm.validate(model, random_seed=1)
assert report.passed
report.plot()
plt.show()
print(f"NUTS: {report.table.loc['p', 'mean']:.2f}. The urn: {(2 + spam.sum()) / (5 + 20):.2f}.")

# %% [markdown]
# ## A deliberate failure
#
# The theorem needs a sequence that could go on for ever. Draws *without* replacement are
# exchangeable too, but they run out, and no prior describes them.

# %%
finite = bm.polya_urn(2, 3, added=-1)
print(finite.probability([[1, 1, 0], [0, 1, 1]]), "with a correlation of", finite.correlation)
try:
    finite.mixing
except ValueError as error:
    print(error)

# %% [markdown]
# ## Admissibility
#
# An estimator *dominates* another if its risk is nowhere higher and somewhere lower. One that
# nothing dominates is *admissible*. For twenty e-mails, we set the raw share against our posterior
# mean.


# %%
def counts(p):
    return stats.binom(20, p)


raw, bayes, grid = (lambda s: s / 20), (lambda s: (2 + s) / 25), np.linspace(0, 1, 101)
curves = {"Raw share": bm.risk(raw, counts, grid), "Posterior mean": bm.risk(bayes, counts, grid)}
bm.plots.risk(curves).set(xlabel="True spam rate", title="Neither dominates")
plt.show()
print(bm.dominates(bayes, raw, counts, grid).reason)

# %% [markdown]
# The curves cross. Nothing can dominate the posterior mean, since a rival that did would have a
# lower average risk under the prior, and the Bayes estimate already has the least.
#
# The converse is the deep part. Under regularity conditions, every admissible estimator is a Bayes
# rule or a limit of them. An estimator that is neither can be beaten.
#
# ## Stein's surprise
#
# Estimate several unrelated means, from one normal measurement of each. The raw measurements look
# unbeatable. From three means up they are not: James and Stein's estimator pulls them all towards
# zero, and has a lower total risk whatever the truth.


# %%
def measurements(means):
    return stats.norm(means, 1)


def james_stein(x):
    return (1 - (x.shape[-1] - 2) / np.sum(x**2, axis=-1, keepdims=True)) * x


def truths(dimensions):
    return np.outer(np.linspace(0, 8, 17), np.ones(dimensions) / np.sqrt(dimensions))


settings = {"vectorized": True, "random_seed": 0}
curves = {
    "Raw": bm.risk(lambda x: x, measurements, truths(10), **settings),
    "James–Stein": bm.risk(james_stein, measurements, truths(10), **settings),
}
bm.plots.risk(curves).set_title("Ten means at once")
plt.show()
print(bm.dominates(james_stein, lambda x: x, measurements, truths(10), **settings).reason)

# %% [markdown]
# It acts as if the means came from one normal prior, whose spread it learns from the data. The next
# notebook builds on that.
#
# ## Summary
#
# - Endless exchangeable sequences are independent given a parameter with a prior.
# - Finite ones need not be.
# - Under regularity conditions Bayes rules are admissible, and admissible rules are Bayes rules or
#   their limits.
# - Unbiased estimates of three or more normal means can be beaten everywhere.
#
# ## Exercises
#
# **Exercise 1.** James–Stein can overshoot zero. Show that stopping at zero is better still, for
# true means near it.
#
# **Exercise 2.** Under a uniform prior, how likely is each *number* of ones in five draws? Use an
# urn.
#
# ### Solution 1


# %%
def positive_part(x):
    shrunk = james_stein(x)
    return np.where(shrunk * x > 0, shrunk, 0)


print(bm.dominates(positive_part, james_stein, measurements, truths(10)[:6], **settings).reason)

# %% [markdown]
# ### Solution 2

# %%
sequences = np.array(list(np.ndindex(*[2] * 5)))
np.bincount(sequences.sum(axis=1), bm.polya_urn(1, 1).probability(sequences)).round(4)

# %% [markdown]
# All six counts are equally likely.
