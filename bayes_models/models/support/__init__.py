"""What the factories are written with: the decorator, priors and sufficient statistics."""
