"""Prior shift (label shift): estimates new class proportions, and corrects predictions."""
