// The mean of 1.2, 0.4 and 2.3, with a known sd of 1. Its posterior is N(1.2, 1 / 3.25).
parameters {
  real mu;
}
model {
  mu ~ normal(0, 2);
  [1.2, 0.4, 2.3] ~ normal(mu, 1);
}
generated quantities {
  // Exact draws of three proportions, given the counts 10, 20 and 70 and a flat prior.
  vector[3] p = dirichlet_rng([11, 21, 71]');
}
