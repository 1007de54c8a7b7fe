"""The matrix of signed correlations between the variants of one region, or of two."""
