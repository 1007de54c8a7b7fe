"""Scan every pair of genetic variants for interaction or for linkage disequilibrium."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from dscan.messages.errors import DscanError, InputError
from dscan.messages.progress import Progress
from dscan.version import __version__

if TYPE_CHECKING:
    from dscan.analyses.decay.result import LdDecay
    from dscan.analyses.matrix.result import LdMatrix
    from dscan.analyses.table import Table
    from dscan.api import *  # noqa: F403
    from dscan.api.store import Store
    from dscan.jobs.dry_run import Projection
    from dscan.jobs.lazy import Plan
    from dscan.results.result import Result
    from dscan.simulation.study import Simulation
else:
    # Loaded on first use, so that `dscan --help` does not wait for Dask, Zarr and Arrow.
    _FUNCTIONS = ("import_genotypes", "from_array", "simulate", "open_store", "open_result")
    _FUNCTIONS += ("verify", "epistasis", "ld", "ld_decay", "ld_matrix", "refine", "submit", "plan")
    _FUNCTIONS += ("prune", "pca", "clump", "ld_score", "ld_blocks", "ld_windows", "plot", "report")
    _MODULES = dict.fromkeys(_FUNCTIONS, "api") | {
        "LdDecay": "analyses.decay.result",
        "LdMatrix": "analyses.matrix.result",
        "Plan": "jobs.lazy",
        "Projection": "jobs.dry_run",
        "Result": "results.result",
        "Simulation": "simulation.study",
        "Store": "api.store",
        "Table": "analyses.table",
    }
    __all__ = ["DscanError", "InputError", "Progress", "__version__", *_MODULES]

    def __getattr__(name: str) -> Any:
        if name not in _MODULES:
            raise AttributeError(f"module 'dscan' has no attribute {name!r}")
        return getattr(import_module(f"dscan.{_MODULES[name]}"), name)

    def __dir__() -> list[str]:
        return __all__
