"""Tests the hits of an epistasis scan again with covariates, and groups them by LD."""
