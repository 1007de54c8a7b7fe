"""A job's manifest, and telling whether the one in its folder is of the same job."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any

import dask
import numpy
import pyarrow

from dscan.engine import PairSource, Pass
from dscan.jobs.analysis import Analysis
from dscan.options import Options, flag_of
from dscan.results.manifest import Manifest, is_import
from dscan.tables.in_memory import UNSAVED
from dscan.version import __version__

MOST_EXTENTS = 200
"""More than these go in a file of their own."""


def make_manifest(analysis: Analysis[Any], id: str, passes: Sequence[Pass]) -> Manifest:
    sources, table, study = [one.source for one in passes], analysis.table, analysis.description
    if sum(map(len, (study.get("extents") or {}).values())) > MOST_EXTENTS:
        study = study | {"extents": None}
    paths = analysis.job.request.paths
    sizes = [source.block_size for source in sources if isinstance(source, PairSource)]
    stores = sorted(map(str, analysis.job.inputs.given))
    shared = [store for store in stores if is_import(store.rpartition("/")[2])]
    begun = Manifest(
        id=id,
        scan=analysis.name,
        options=asdict(analysis.options),
        input={"path": str(paths[0]), "further_paths": []}
        | {"files": [str(path) for path in analysis.job.paths_read if UNSAVED not in str(path)]}
        | ({"shared_imports": shared} if shared else {})
        | ({"joined_paths": [*map(str, paths[1:])]} if len(paths) > 1 else {})
        | {key: digest for key, (digest, _) in analysis.fingerprints.items()},
        figures=table.figures if table else [],
        top=table.top if table else None,
        grid={
            "block_size": max(sizes, default=0),
            "tiles": sum(len(source.grid) for source in sources if not source.rehearses),
            "digest": ",".join(dict.fromkeys(source.grid.digest() for source in sources)),
        },
        pairs_tested=sum(one.source.total for one in chief_passes(passes)),
        # The analysis may add to its description as it runs, and the manifest never changes.
        study=dict(study),
        versions={"dscan": __version__}
        | {module.__name__: module.__version__ for module in (dask, numpy, pyarrow)},
    )
    return analysis.manifest(begun)


def chief_passes(passes: Sequence[Pass]) -> list[Pass]:
    """Those of the first stage that is no rehearsal. Their pairs are the job's."""
    own = [one for one in passes if not one.source.rehearses]
    return [one for one in own if one.stage == own[0].stage]


def option_difference(earlier: Manifest, name: str, options: Options) -> str | None:
    """Which options differ from the earlier job's, in words; None if none does."""

    def shown(value: Any) -> str:
        if value is None or isinstance(value, bool):
            return "given" if value else "not given"
        return str(value)

    if earlier.scan != name:
        return f"that was `dscan {earlier.scan}`"
    # An option that is newer than the result had its default there.
    before = options.compared(asdict(type(options)().as_begun(earlier.options)) | earlier.options)
    changes = [
        f"{flag_of(key)} was {shown(before[key])} and is now {shown(value)}"
        for key, value in options.compared(asdict(options)).items()
        if before[key] != value
    ]
    return "; ".join(changes) or None


def input_difference(earlier: Manifest, analysis: Analysis[Any]) -> str | None:
    for key, (digest, words) in analysis.fingerprints.items():
        if earlier.input.get(key) != digest:
            return f"its {words} were not these"
    return None


def tile_difference(earlier: Manifest, now: Manifest) -> str | None:
    is_same = (earlier.grid, earlier.pairs_tested) == (now.grid, now.pairs_tested)
    return None if is_same else f"dscan {earlier.versions['dscan']} cut it into other tiles"
