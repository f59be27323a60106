# %% [markdown]
# # Prior shift
#
# A spam filter learnt from mail of which 39% was spam. It now runs on an inbox with far less.
# **How much of that inbox is spam, and which messages?**
#
# Spam still looks like spam, and only the share has moved. That is *prior probability shift*.

# %%
import logging
import warnings

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pymc as pm

import bayes_models as bm

logging.disable(logging.WARNING)  # PyMC's running commentary

# %% [markdown]
# The filter is naive Bayes on six features of real e-mail. We set some labelled mail aside for
# later, and make an inbox from the rest, of which 10% is spam.

# %%
mail = bm.datasets.spam_filter(spam_rate=0.35, size=2000)
train = mail.attrs["train_prior"]
in_inbox = mail.groupby("label").cumcount() < mail["label"].map({"ham": 720, "spam": 80})
inbox, held = mail[in_inbox], mail[~in_inbox]
p, is_spam = inbox[["ham", "spam"]], inbox["label"] == "spam"
print(f"Spam in training: {train['spam']:.0%}. In the inbox: {is_spam.mean():.0%}.")
print(f"The filter flags {(p['spam'] > 0.5).mean():.0%}.")

# %% [markdown]
# ## A known shift
#
# The filter's probability for class $k$ has the training share built in. Divide that out, and the
# ratio $r_{ik}$ is proportional to the likelihood $P(x_i \mid k)$. Bayes' theorem with the new
# shares $\theta$ then gives
#
# $$\Pr(k \mid x_i) = \frac{r_{ik} \theta_k}{\sum_j r_{ij} \theta_j}.$$

# %%
grid = np.linspace(0, 1, 200)
for share, style in ((0.7, "--"), (0.1, "-"), (0.01, "-.")):
    new = bm.adjust_probabilities(grid, train_prior=train["spam"], test_prior=share)
    plt.plot(grid, new, style, label=f"{share:.0%} spam")
plt.plot(grid, grid, ":", color="grey", label="No shift")
plt.gca().set(xlabel="The filter's probability", ylabel="Corrected", title="A known shift")
plt.legend()
plt.show()


# %%
def log_loss(spam):
    return round(float(-np.log(np.where(is_spam, spam, 1 - spam)).mean()), 3)


known = bm.adjust_probabilities(p, train_prior=train, test_prior={"ham": 0.9, "spam": 0.1})
{"raw": log_loss(p["spam"]), "corrected": log_loss(known["spam"])}

# %% [markdown]
# ## An unknown shift
#
# Nobody tells us the new share, but the unlabelled messages do. Summing out each one's label,
#
# $$p(\theta \mid x) \propto p(\theta) \prod_i \sum_k r_{ik} \theta_k.$$
#
# The prior enters once, outside the product. Under a Dirichlet prior, multiplying this out gives a
# finite mixture of Dirichlets, with a term for each possible number of spam messages. With two
# classes, one integral is quicker.

# %%
ratios = (p / pd.Series(train)).to_numpy()
with pm.Model(coords={"class": ["ham", "spam"]}) as model:  # bm.prior_shift builds this too
    theta = pm.Dirichlet("theta", [2, 2], dims="class")
    pm.Potential("messages", pm.math.log(pm.math.dot(ratios, theta)).sum())

exact = bm.exact.prior_shift(p, train_prior=train, alpha=2)
draws = bm.sample(model, draws=2000, random_seed=1)
report = bm.compare(draws, exact)
assert report.passed
report.plot("theta[spam]")
plt.show()
exact.summary().round(3)

# %% [markdown]
# A message's prediction is the correction *averaged* over that posterior. `adjust_probabilities`
# does so when it is given the draws.

# %%
averaged = bm.adjust_probabilities(p, train_prior=train, test_prior=draws.posterior["theta"])
print(f"Log loss: {log_loss(averaged['spam']):.2f}")

# %% [markdown]
# ## A deliberate failure
#
# The sampler is right, and still the interval lies above the true 10%. The model trusts the
# filter's probabilities, and naive Bayes is badly calibrated: it counts related features as if they
# were independent. The labelled mail shows it, once weighted to the training shares.

# %%
weight = held["label"].map(train) / held["label"].map(held["label"].value_counts())
sums = pd.DataFrame({"all": weight, "said": weight * held["spam"]})
sums["seen"] = weight * (held["label"] == "spam")
sums = sums.groupby(pd.cut(held["spam"], [0, 0.1, 0.3, 0.7, 0.95, 1]), observed=True).sum()
plt.plot(sums["said"] / sums["all"], sums["seen"] / sums["all"], "o-", label="The filter")
plt.plot([0, 1], [0, 1], ":", color="grey", label="Calibrated")
plt.gca().set(xlabel="Stated probability of spam", ylabel="Share that is spam", title="Too sure")
plt.legend()
plt.show()

# %% [markdown]
# ## With validation data
#
# Given that labelled mail, `estimate_shift` learns what the filter really does on each class. Its
# intervals also carry the uncertainty of that lesson.

# %%
validation = held[["ham", "spam"]], held["label"]
shift = bm.estimate_shift(p, validation=validation, train_prior=train, random_seed=0)
shift.plot().set_title("From training to the inbox")
plt.show()
print("Log loss:", log_loss(shift.probabilities["spam"]))
shift.table.round(3)

# %% [markdown]
# The interval is wider, and it covers the truth.
#
# ## Summary
#
# - A classifier's probabilities hold its training shares. Divide them out, and multiply in the new.
# - Unlabelled items give a posterior for the new shares.
# - That posterior is only as good as the calibration, so bring validation data.
#
# ## Exercises
#
# **Exercise 1.** Estimate the share from the filter's yes-or-no answers alone. What is lost?
#
# **Exercise 2.** With ten messages, does averaging over the posterior differ from correcting at its
# mean?
#
# ### Solution 1

# %%
answers = held[["ham", "spam"]].idxmax(axis=1), held["label"]
hard = bm.estimate_shift(p.idxmax(axis=1), validation=answers, random_seed=0)
pd.DataFrame({"probabilities": shift.table.loc["spam"], "labels": hard.table.loc["spam"]}).round(3)

# %% [markdown]
# The interval is wider again, since a label does not say how sure the filter was.
#
# ### Solution 2

# %%
with warnings.catch_warnings(action="ignore"):  # that the probabilities are trusted
    few = bm.estimate_shift(p[:10], train_prior=train)
at_mean = bm.adjust_probabilities(p[:10], train_prior=train, test_prior=few.table["mean"])
pd.DataFrame({"averaged": few.probabilities["spam"], "at the mean": at_mean["spam"]}).round(3)

# %% [markdown]
# It does, because the correction is not linear in $\theta$.
