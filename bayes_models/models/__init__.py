"""The factories. Each checks its input, states a prior and a likelihood, and returns the model."""
