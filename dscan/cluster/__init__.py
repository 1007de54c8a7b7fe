"""Runs tiles on Dask workers. It knows tiles and workers, not genetics."""
