import numpy as np

from bayes_models.numerics.optimize.minimize import at_minimum, local_minima


def test_smooth_kinked_and_boundary_minima_at_once():
    def function(x):
        smooth, kinked, walled, rising, near_end = np.moveaxis(x, -1, 0)
        parts = [
            (smooth - 0.33) ** 2,
            np.minimum(np.abs(kinked - 0.1), 9 * np.abs(kinked - 0.77) - 0.01),
            np.where(walled < 0.42, np.inf, walled),
            rising,
            (near_end - 0.99) ** 2,
        ]
        return np.stack(parts, axis=-1)

    grid = np.linspace(np.zeros(5), np.ones(5), 21)
    found = at_minimum(*local_minima(function, grid, function(grid), most=3))
    np.testing.assert_allclose(found, [0.33, 0.77, 0.42, 0, 0.99], atol=1e-9)
