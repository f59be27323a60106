"""Joint distributions, as links in a chain of conditionals."""
