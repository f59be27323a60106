"""Transforms, Chebyshev interpolation, quadrature, optimisation and HMC, without PyMC."""
