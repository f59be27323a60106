"""What we use of scikit-learn that it does not promise to keep."""

from sklearn.utils import _safe_indexing

#: Takes rows or columns by position from an array, a list, a sparse matrix or any data frame.
safe_indexing = _safe_indexing
