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
    from dscan.api.analyses import (
        clump,
        epistasis,
        ld,
        ld_blocks,
        ld_decay,
        ld_matrix,
        ld_score,
        ld_windows,
        pca,
        prune,
        refine,
    )
    from dscan.api.figures import plot, report
    from dscan.api.importing import from_array, import_genotypes
    from dscan.api.opening import open_result, open_store
    from dscan.api.running import plan, submit
    from dscan.api.simulating import simulate
    from dscan.api.store import Store
    from dscan.api.verification import verify
    from dscan.jobs.dry_run import Projection
    from dscan.jobs.lazy import Plan
    from dscan.results.result import Result
    from dscan.simulation.study import Simulation
else:
    # Loaded on first use, so that `dscan --help` does not wait for Dask, Zarr and Arrow.
    _MODULES = {
        "clump": "api.analyses",
        "epistasis": "api.analyses",
        "ld": "api.analyses",
        "ld_blocks": "api.analyses",
        "ld_decay": "api.analyses",
        "ld_matrix": "api.analyses",
        "ld_score": "api.analyses",
        "ld_windows": "api.analyses",
        "pca": "api.analyses",
        "prune": "api.analyses",
        "refine": "api.analyses",
        "plot": "api.figures",
        "report": "api.figures",
        "from_array": "api.importing",
        "import_genotypes": "api.importing",
        "open_result": "api.opening",
        "open_store": "api.opening",
        "plan": "api.running",
        "submit": "api.running",
        "simulate": "api.simulating",
        "verify": "api.verification",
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
