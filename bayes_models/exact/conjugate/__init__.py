"""Conjugate pairs: the posterior is the prior's family, with updated parameters.

Each public function takes the arguments of the factory of the same name, which documents them.
Below it stand its likelihood's two parts: how data updates the family, and the predictive.
"""
