"""A reference posterior for a small model of the user's own, by quadrature."""
