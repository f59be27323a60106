import numpy as np
import pytest
from scipy.differentiate import derivative

from bayes_models.numerics.quadrature.grid import Frame
from bayes_models.numerics.transforms import (
    Blockwise,
    Bounded,
    Chain,
    ColumnGroup,
    MultiSinh,
    Sinh,
    StickBreaking,
)

TWO_MODES = MultiSinh(np.array([0.0, 7]), np.array([1, 0.2]))
SCALAR = [
    Bounded(),
    Bounded(2),
    Bounded(upper=-1),
    Bounded(-3, 5),
    Sinh(4, 0.1),
    TWO_MODES,
    Chain(Sinh(1, 0.5), Bounded(0, 1)),
]
BLOCKS = Blockwise((ColumnGroup((2, 0, 3), StickBreaking()), ColumnGroup((1,), Bounded(1, 4))))
SHEARED = Frame(np.ones(3), np.tril(np.ones((3, 3))), (TWO_MODES,) * 3)


@pytest.mark.parametrize("transform", SCALAR)
def test_scalar_inverse_and_jacobian(transform):
    u = np.linspace(-2.5, 2.5, 11)
    np.testing.assert_allclose(transform.inverse(transform.forward(u)), u, atol=1e-11)
    slope = derivative(transform.forward, u, initial_step=0.05).df
    np.testing.assert_allclose(transform.log_det_jacobian(u), np.log(slope), atol=1e-7)


@pytest.mark.parametrize("transform", [StickBreaking(), BLOCKS, SHEARED])
def test_multivariate_inverse_and_jacobian(transform):
    u = np.random.default_rng(0).normal(size=(4, 3))
    np.testing.assert_allclose(transform.inverse(transform.forward(u)), u, atol=1e-11)
    # The first three components are free: a simplex's last one follows from the others.
    slopes = [
        (transform.forward(u + step) - transform.forward(u - step))[:, :3] / 2e-5
        for step in 1e-5 * np.eye(3)
    ]
    expected = np.linalg.slogdet(np.stack(slopes, axis=-1))[1]
    np.testing.assert_allclose(transform.log_det_jacobian(u), expected, atol=1e-6)


@pytest.mark.parametrize("bounds", [Bounded(0), Bounded(2), Bounded(-3, 5), Bounded(0, 1)])
def test_the_limits_stay_inside_the_support(bounds):
    chain = Chain(Sinh(1, 0.5), bounds)
    lowest, highest = chain.forward(chain.limits)
    assert bounds.lower < lowest < bounds.lower + 1e-13
    assert min(bounds.upper - 1e-13, 1e100) < highest < bounds.upper


@pytest.mark.parametrize("column", range(4))
def test_the_leading_coordinate_sets_its_column_alone(column):
    reordered, scalar = BLOCKS.leading(column)
    u = np.random.default_rng(0).normal(size=(5, 3))
    np.testing.assert_allclose(reordered.forward(u)[:, column], scalar.forward(u[:, 0]))
