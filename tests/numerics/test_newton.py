from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
import pytest

from bayes_models.numerics.optimize.newton import NewtonStep, damped_newton


@dataclass(frozen=True)
class Point:
    """`function` gives the value, the gradient and the curvature."""

    function: Callable
    x: np.ndarray

    @property
    def value(self):
        return self.function(self.x)[0]

    def newton_step(self):
        _, gradient, curvature = self.function(self.x)
        change = np.linalg.solve(curvature, gradient)
        return NewtonStep(change, gradient @ change)

    def moved(self, change):
        return replace(self, x=self.x + change)


def search(function, start, **options):
    settings = {"tolerance": 1e-14, "most_steps": 50} | options
    return damped_newton(Point(function, np.array(start, dtype=float)), **settings)


def hyperbola(x):
    """A whole Newton step goes from x to −x³, and so diverges from beyond 1."""
    root = np.sqrt(1 + x**2)
    return -root.sum(), -x / root, np.diag(root**-3)


def test_one_step_solves_a_quadratic():
    curvature, mode = np.array([[2, 1.9], [1.9, 2]]), np.array([3, -1])

    def quadratic(x):
        return -(x - mode) @ curvature @ (x - mode) / 2, curvature @ (mode - x), curvature

    result = search(quadratic, [0, 0], most_steps=2)
    assert result.converged
    np.testing.assert_allclose(result.iterate.x, mode)


def test_halving_converges_where_whole_steps_diverge():
    result = search(hyperbola, [20, -3])
    assert result.converged
    assert result.decrement < 1e-14
    np.testing.assert_allclose(result.iterate.x, 0, atol=1e-7)


@np.errstate(invalid="ignore")
def test_a_step_out_of_the_domain_is_halved():
    result = search(lambda x: (np.sum(np.log(x) - x), 1 / x - 1, np.diag(x**-2)), [10])
    assert result.iterate.x == pytest.approx(1)


def test_running_out_of_steps_is_reported():
    result = search(hyperbola, [20], most_steps=1)
    assert not result.converged
    assert result.iterate.value > hyperbola(np.array([20]))[0]


def test_the_search_never_moves_to_an_undefined_value():
    result = search(lambda x: (np.nan if x.any() else 0, np.ones(1), np.eye(1)), [0])
    assert not result.converged
    assert result.iterate.value == 0


def test_a_short_step_is_the_last():
    result = search(hyperbola, [0.01], last_step_below=1e-3)
    assert result.converged
    assert result.iterate.x == pytest.approx(-1e-6)


def test_a_fall_is_put_down_to_noise_only_near_the_maximum():
    def dented(x):
        return -(x @ x) / 2 - (not x.any()), -x, np.eye(1)

    assert search(dented, [0.01], noise_below=1e-3).iterate.x == 0
    assert search(dented, [0.1], noise_below=1e-3, most_steps=1).iterate.x == 0.05
