# %% [markdown]
# # 1. From likelihood to posterior
#
# An airliner's air conditioning failed twelve times, and someone noted the hours between the
# failures. **How often does it fail, and how sure can we be?**
#
# **Goals.** By the end of this chapter you can write down a likelihood and say what its peak leaves
# out, derive a posterior with Bayes' theorem, check a sampler's draws against it, and explain the
# two readings of a statement such as "95% probable".
#
# **Prerequisites.** Calculus, densities and expectations, and Python with NumPy. You need nothing
# of PyMC or of this library.
#
# Every chapter starts with a cell like the next. PyMC (`pm`) builds models and samples them, and
# ArviZ (`az`) summarises the draws. SciPy's `stats` has the standard distributions. `bayes_models`
# (`bm`) supplies the data, and the exact answers against which we check our work.

# %%
import logging
import warnings

logging.disable(logging.WARNING)  # PyMC's progress notes
# PyMC 5 and ArviZ 0.x comment on their own installation.
warnings.filterwarnings("ignore", r"\s*ArviZ is undergoing|PyTensor could not link")

import arviz as az
import matplotlib.pyplot as plt
import numpy as np
import pymc as pm
from scipy import stats

import bayes_models as bm

# %% [markdown]
# We measure time in hundreds of hours, so that the numbers are near one.

# %%
times = bm.datasets.air_conditioning()["hours"].to_numpy() / 100
n, total = len(times), times.sum()
print(times)
print(f"{n} failures in {total:.2f} hundred hours, or {n / total:.3f} per hundred hours")

# %% [markdown]
# ## The likelihood
#
# Suppose that failures come at a steady rate $\lambda$, and that the unit is as good as new after
# each repair. Then the waiting times $x_1, \dots, x_n$ are independent, and each has the
# exponential density $\lambda e^{-\lambda x}$. Their joint density is the product. Read as a
# function of the unknown $\lambda$, with the data held fixed, it is called the *likelihood*:
#
# $$
# L(\lambda) = \prod_{i=1}^n \lambda e^{-\lambda x_i} = \lambda^n e^{-\lambda s}, \qquad s =
# \sum_i x_i.
# $$
#
# Its logarithm is $n \log\lambda - \lambda s$, whose derivative $n / \lambda - s$ is zero at
# $\lambda = n / s$. That peak is the *maximum likelihood estimate* (MLE). Here it is 0.925 failures
# per hundred hours. The likelihood is not a distribution for the rate: its integral over $\lambda$
# need not be one, or even finite.
#
# The MLE keeps the peak and discards the rest of the curve. To see what that loses, take two tiny
# experiments. In one we measure a quantity with a standard normal error, and read 1.2. In the other
# we wait for one failure, which takes $1/1.2$. Each function below takes a value of the parameter,
# and returns the distribution of the data. SciPy's exponential wants the *scale*, which is one over
# the rate.


# %%
# Figure: Two likelihood curves that peak at 1.2. The normal one is symmetric, and the exponential
#   one has a long tail to the right.
def measurement(mu):
    return stats.norm(mu, 1)


def waiting(rate):
    return stats.expon(scale=1 / rate)


theta = np.linspace(-2.5, 8, 400)
rates = theta[theta > 0]
plt.plot(theta, measurement(theta).pdf(1.2), label="A normal measurement")
plt.plot(rates, waiting(rates).pdf(1 / 1.2), "--", label="A waiting time")
plt.axvline(1.2, color="grey", ls=":", label="Both MLEs")
plt.gca().set(xlabel="Parameter", ylabel="Likelihood", title="One peak, different evidence")
plt.legend()
plt.show()

# %% [markdown]
# Both curves peak at 1.2. But the measurement all but rules out a value of 5, which the waiting
# time finds quite plausible. An estimate can use that by averaging over the whole curve, with any
# weight function $g$ that we choose:
#
# $$
# \hat\theta = \frac{\int \theta \, g(\theta) L(\theta) \, d\theta}{\int g(\theta) L(\theta) \,
# d\theta}.
# $$
#
# This *weighted likelihood estimate* is the mean of the density that is proportional to $gL$. Like
# any function of the data it would come out differently from another sample, so it has a sampling
# variance and a standard error. `bm.weighted_estimate` does the integrals, with a flat weight by
# default, and finds the standard error by simulating new samples. We print any warning that it
# gives.

# %%
for family, x in ((measurement, [1.2]), (waiting, [1 / 1.2]), (waiting, times)):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", bm.BayesModelsWarning)
        result = bm.weighted_estimate(family, x, random_seed=0)
    print(f"{family.__name__}, n = {len(x)}: {result.estimate:.1f}, standard error {result.se:.1f}")
    for warning in caught:
        print("   ", warning.message)

# %% [markdown]
# The two experiments now give 1.2 and 2.4. The warning is no accident. From one waiting time $x$
# the estimate is $2 / x$, and very short waits are so common that $1 / x$ has no finite mean, let
# alone a variance. So its standard error really is infinite. With all twelve waits the trouble goes
# away, and the standard error is about 0.4.

# %% [markdown]
# ## Bayes' theorem
#
# Now let the weight be a probability density $p(\lambda)$ that says what we believed before seeing
# the data. It is called the *prior*. The joint density of the rate and the data can be factored in
# two ways, as $p(\lambda) \, p(x \mid \lambda)$ or as $p(x) \, p(\lambda \mid x)$. Setting the two
# equal gives *Bayes' theorem*:
#
# $$
# p(\lambda \mid x) = \frac{p(\lambda) \, L(\lambda)}{p(x)}, \qquad p(x) = \int p(\lambda) \,
# L(\lambda) \, d\lambda.
# $$
#
# The left side is the *posterior*. The denominator $p(x)$ is the *evidence*, or *marginal
# likelihood*. It does not depend on $\lambda$, so we often write just "posterior $\propto$ prior
# $\times$ likelihood". The weighted estimate, with the prior as its weight, is the posterior mean.
#
# For a positive rate, a handy prior is the Gamma distribution with shape $\alpha$ and rate $\beta$.
# Its mean is $\alpha / \beta$, its variance is $\alpha / \beta^2$, and its density is
#
# $$
# p(\lambda) = \frac{\beta^\alpha}{\Gamma(\alpha)} \lambda^{\alpha - 1} e^{-\beta\lambda}.
# $$
#
# Multiply it by the likelihood, and drop whatever does not involve $\lambda$:
#
# $$
# p(\lambda \mid x) \propto \lambda^{\alpha - 1} e^{-\beta\lambda} \cdot \lambda^n e^{-\lambda s}
# = \lambda^{\alpha + n - 1} e^{-(\beta + s)\lambda}.
# $$
#
# That is the shape of another Gamma density, and a density is fixed by its shape. So the posterior
# is $\mathrm{Gamma}(\alpha + n, \beta + s)$, and we did not have to integrate. Say that such units
# fail about once per hundred hours, give or take a lot, and take $\alpha = \beta = 2$. The
# functions in `bm.exact` do this algebra. They return a mapping from each parameter's name to its
# posterior, which has the methods of a SciPy distribution.

# %%
# Figure: A wide prior, the likelihood, and a posterior that is close to the likelihood and peaks
#   near 0.9.
exact = bm.exact.gamma_exponential(times, alpha=2, beta=2)
assert np.isclose(exact["lam"].mean(), (2 + n) / (2 + total))
bm.plots.updating(exact).set(xlabel="Failures per 100 hours", title="What twelve failures teach")
plt.show()
exact.summary().round(2)

# %% [markdown]
# The posterior is close to the likelihood, because twelve real failures outweigh a prior that is
# worth two. Its mean is 0.94. Given the model and the prior, the rate lies between 0.51 and 1.48
# with a probability of 95%. Such a range is a *credible interval*.

# %% [markdown]
# ## The same answer from a sampler
#
# Most posteriors have no formula. We then make random draws from them, and use the draws' average
# for the mean, their quantiles for an interval, and so on. In PyMC a model is a `with` block that
# lists the prior and then the likelihood, which is the line that has `observed` data. `pm.sample`
# runs the No-U-Turn Sampler (NUTS), here as four independent runs called *chains*. Chapter 10
# explains how it works.

# %%
with pm.Model() as model:
    lam = pm.Gamma("lam", alpha=2, beta=2)
    pm.Exponential("waits", lam, observed=times)
    draws = pm.sample(2000, chains=4, random_seed=1, progressbar=False)

az.summary(draws)[["mean", "sd", "ess_bulk", "r_hat"]]

# %% [markdown]
# The mean and the standard deviation (sd) are close to the exact ones. Successive draws are
# correlated, so `ess_bulk`, the *effective sample size*, says how many independent draws they are
# worth. `r_hat` compares the chains, and should be within 0.01 of one.
#
# The library's *factories* build such models in one line:
# `bm.gamma_exponential(times, alpha=2, beta=2)` returns this one. Since we know the right answer,
# we can also do better than "close". `bm.compare` tests the draws against it, and gives a verdict
# of pass, fail or inconclusive. `false_alarm` is the chance that right draws fail.

# %%
# Figure: Left, a histogram of the draws that follows the exact density. Right, a line that wanders
#   near zero and stays inside a shaded band.
report = bm.compare(draws, exact, false_alarm=0.001)
assert report.passed
report.plot()
plt.show()

# %% [markdown]
# The left panel lays the draws over the exact density. Small errors are hard to see there, so the
# right panel magnifies them. Take the point below which the exact posterior has, say, a third of
# its mass. The share of the draws below that point is the *empirical cumulative distribution
# function* (ECDF), and it should be near a third too. The plot shows that difference, for every
# level from zero to one. Chance alone keeps the line inside the band in 99% of runs. Any shape
# inside it can be chance. A hump above the band means draws that are too low, a dip below it draws
# that are too high, and an S that leaves it a wrong spread. You will see this plot throughout the
# course.

# %% [markdown]
# ## Two readings of probability
#
# The rate of this unit is one fixed number, so what does "95% probable" mean? On the *subjective*
# reading, probability measures a degree of belief: we would accept odds of 19 to 1 that the rate is
# in the interval. On the *frequentist* reading, probability is a long-run frequency over
# repetitions. A fixed rate then has no probability, but a procedure has one. Its *coverage* is how
# often its interval would contain the true rate, over many aircraft with that rate.
#
# The two readings are not rivals, for we can judge a Bayesian procedure by its frequency behaviour.
# The posterior needs only the total of the twelve waits, which has a Gamma distribution. So for
# each true rate we simulate many totals, and count the intervals that cover. As **a deliberate
# failure**, we also try a stubborn prior with the same mean, $\mathrm{Gamma}(50, 50)$.

# %%
# Figure: Coverage against the true rate. The mild prior stays near 0.95. The stubborn prior
#   reaches 1 near a rate of 1, and falls to 0 on both sides.
rng, true_rates = np.random.default_rng(0), np.linspace(0.2, 3, 29)
totals = rng.gamma(n, 1 / true_rates, size=(4000, len(true_rates)))
for strength, style in ((2, "-"), (50, "--")):
    lower, upper = stats.gamma(strength + n, scale=1 / (strength + totals)).interval(0.95)
    covered = (lower < true_rates) & (true_rates < upper)
    plt.plot(true_rates, covered.mean(axis=0), style, label=f"Gamma({strength}, {strength})")
plt.axhline(0.95, color="grey", ls=":")
plt.gca().set(xlabel="True rate", ylabel="Coverage", title="How often the 95% interval covers")
plt.legend()
plt.show()

# %% [markdown]
# The mild prior keeps close to its promise near the rates that it expects, and slips as the truth
# moves away from them. The stubborn one does better than promised if it happens to be right, and
# almost never covers if it is not. A posterior is only as trustworthy as the beliefs that went into
# it.

# %% [markdown]
# ## Concentration
#
# More data repairs a poor prior. The posterior mean is $(\alpha + n) / (\beta + s)$. By the law of
# large numbers $s / n$ tends to one over the true rate, so the mean tends to the true rate,
# whatever $\alpha$ and $\beta$ are. The sd is the mean over $\sqrt{\alpha + n}$, and tends to zero.
# We say that the posterior *concentrates*. We can watch it on simulated waits.

# %%
# Figure: Posterior means and intervals against the sample size. Both close in on the true rate of
#   2, the stubborn prior much later.
simulated = rng.exponential(1 / 2, 5000)  # the true rate is 2
sizes = np.geomspace(1, 5000, 40).astype(int)
for strength, style in ((2, "-"), (50, "--")):
    posterior = stats.gamma(strength + sizes, scale=1 / (strength + simulated.cumsum()[sizes - 1]))
    plt.plot(sizes, posterior.mean(), style, label=f"Gamma({strength}, {strength})")
    plt.fill_between(sizes, *posterior.interval(0.95), alpha=0.2)
plt.axhline(2, color="grey", ls=":", label="True rate")
plt.gca().set(xscale="log", xlabel="Failures seen", ylabel="Rate", title="Means and 95% intervals")
plt.legend()
plt.show()

# %% [markdown]
# Both posteriors are on their way, but in this run the stubborn one's interval nears the truth only
# after thousands of failures. Only a prior that gives the truth's neighbourhood no probability at
# all can never be corrected.

# %% [markdown]
# ## Summary
#
# - The likelihood holds more than its peak, and a weighted estimate uses all of it.
# - The posterior is proportional to the prior times the likelihood. The evidence scales it to one.
# - A sampler's draws stand in for the posterior, and can be tested against a known answer.
# - A posterior states a belief, and can still be judged by how often it is right.

# %% [markdown]
# ## Exercises
#
# **Exercise 1** (on paper). Show that with one waiting time $x$ and a flat weight, the weighted
# estimate of the rate is $2 / x$.
#
#
# <details><summary>Solution</summary>
#
# The product of weight and likelihood is $\lambda e^{-\lambda x}$. That is the shape of a Gamma
# density with $\alpha = 2$ and $\beta = x$, whose mean is $2 / x$.
#
# </details>
#
# **Exercise 2** (on paper). Write the posterior mean as a weighted average of the prior mean
# $\alpha / \beta$ and the MLE $n / s$. What decides the weights?
#
#
# <details><summary>Solution</summary>
#
# Split the fraction:
#
# $$
# \frac{\alpha + n}{\beta + s} = \frac{\beta}{\beta + s} \cdot \frac{\alpha}{\beta} +
# \frac{s}{\beta + s} \cdot \frac{n}{s}.
# $$
#
# The weights are in the ratio of $\beta$ to the time observed. The prior acts like $\alpha$
# failures seen in a time of $\beta$.
#
# </details>
#
# **Exercise 3** (in code). Given the rate, the unit runs for two hundred hours with probability
# $e^{-2\lambda}$. Average that over the posterior, and compare the result with plugging in the MLE.
# The draws are in `draws.posterior["lam"]`.
#
#
# <details><summary>Solution</summary>
#
# ```python
# averaged = exact["lam"].expect(lambda rate: np.exp(-2 * rate))
# from_draws = float(np.exp(-2 * draws.posterior["lam"]).mean())
# assert abs(from_draws - averaged) < 0.01
# print(f"Averaged: {averaged:.3f}. Plugged in: {np.exp(-2 * n / total):.3f}.")
# ```
#
# The average is 0.173, against 0.157. It allows that the rate may be lower than it looks.
#
# </details>
#
# **Exercise 4** (in code). Draw each aircraft's true rate from the $\mathrm{Gamma}(50, 50)$ prior
# itself, then simulate its total. How often does that prior's 95% interval cover now? Why?
#
#
# <details><summary>Solution</summary>
#
# ```python
# truth = rng.gamma(50, 1 / 50, 100_000)
# lower, upper = stats.gamma(50 + n, scale=1 / (50 + rng.gamma(n, 1 / truth))).interval(0.95)
# print(f"{np.mean((lower < truth) & (truth < upper)):.2f}")
# ```
#
# It covers 95% of the time. If the rates really come from the prior, then the posterior is their
# distribution among aircraft with the same data, and the two readings of probability agree.
#
# </details>

# %% [markdown]
# ## Further reading
#
# - A. Downey, *Think Bayes*, second edition: Bayes' theorem through small computations.
# - A. Gelman and others, *Bayesian Data Analysis*, third edition, chapters 1, 2 and 4.
