"""Prior shift for real classifiers: class shares in a new batch, and corrected predictions."""
