"""The posterior of class proportions under prior shift, which is also called label shift."""
