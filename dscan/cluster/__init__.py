"""Runs tiles on threads or on Dask's workers. It knows tiles and workers, not genetics."""
