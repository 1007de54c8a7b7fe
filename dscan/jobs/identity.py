"""A job's manifest, and how the one in its folder may differ from it."""

from collections.abc import Sequence
from dataclasses import asdict, fields
from importlib.metadata import version
from typing import Any

import numpy
import pyarrow

from dscan.engine import PairSpec, Pass
from dscan.fs import Folder
from dscan.jobs.analysis import Analysis, Fingerprints, JobPlan
from dscan.options import Options, flag_of
from dscan.options.kinds import UNSAVED
from dscan.results.manifest import Manifest, is_import
from dscan.version import __version__

MOST_EXTENTS = 200
"""More than these go in a file of their own."""


def make_manifest(
    analysis: Analysis[Any], plan: JobPlan, fingerprints: Fingerprints, paths_read: list[Folder]
) -> Manifest:
    """Return the manifest of a job that has been planned."""
    summary = analysis.summary
    if summary.extents and len(summary.extents.a) + len(summary.extents.b) > MOST_EXTENTS:
        summary = summary.replace(extents=None)
    digests = {key: fingerprint.digest for key, fingerprint in fingerprints.items()}
    manifest = Manifest(
        id=analysis.context.workspace.names.id,
        scan=analysis.name,
        options=asdict(analysis.options),
        input=_describe_inputs(analysis, paths_read) | digests,
        figures=plan.table.figures if plan.table else [],
        top=plan.table.top if plan.table else None,
        grid=_describe_grids(plan.passes),
        pairs_tested=sum(pass_.source.total for pass_ in main_passes(plan.passes)),
        study=summary.to_json(),
        versions={
            "dscan": __version__,
            # A job on threads never imports Dask.
            "dask": version("dask"),
            "numpy": numpy.__version__,
            "pyarrow": pyarrow.__version__,
        },
    )
    return analysis.amend_manifest(manifest)


def _describe_inputs(analysis: Analysis[Any], paths_read: list[Folder]) -> dict[str, Any]:
    """Return the paths of a job's inputs, for its manifest."""
    first, *joined = map(str, analysis.context.paths)
    files = [path for path in map(str, paths_read) if UNSAVED not in path]
    inputs = {"path": first, "further_paths": [], "files": files}
    stores = sorted(map(str, analysis.context.inputs.given))
    if shared := [store for store in stores if is_import(store.rpartition("/")[2])]:
        inputs["shared_imports"] = shared
    if joined:
        inputs["joined_paths"] = joined
    return inputs


def _describe_grids(passes: Sequence[Pass]) -> dict[str, Any]:
    """Return the block size, the number of tiles and a digest of all grids, for a manifest."""
    sources = [pass_.source for pass_ in passes]
    sizes = [source.layout.block_size for source in sources if isinstance(source, PairSpec)]
    return {
        "block_size": max(sizes, default=0),
        "tiles": sum(len(pass_.source.grid) for pass_ in passes if not pass_.repeats_main_pass),
        "digest": ",".join(dict.fromkeys(source.grid.digest() for source in sources)),
    }


def main_passes(passes: Sequence[Pass]) -> list[Pass]:
    """Return the passes whose pairs count as tested: the first stage that is no repetition."""
    original = [pass_ for pass_ in passes if not pass_.repeats_main_pass]
    return [pass_ for pass_ in original if pass_.stage == original[0].stage]


def option_difference(earlier: Manifest, name: str, options: Options) -> str | None:
    """Say how the earlier job's analysis or options differ from these, or return None."""
    if earlier.scan != name:
        return f"that was `dscan {earlier.scan}`"
    # An option that is newer than the result was not given there, or has an earlier value.
    defaults = {option.name: option.default for option in fields(options)}
    before = options.compared(defaults | options.earlier_values | earlier.options)
    now = options.compared(asdict(options.with_earlier_defaults(earlier.options)))
    changed = [key for key in now if before[key] != now[key]]
    how = "; ".join(
        f"{flag_of(key)} was {_spell_option(before[key])} and is now {_spell_option(now[key])}"
        for key in changed
    )
    if any(key not in earlier.options for key in changed if key in options.earlier_values):
        flags = " ".join(f"{flag_of(key)} {before[key]}" for key in changed if before[key])
        how += f" (dscan has other defaults since then, and that job is {flags})"
    return how or None


def _spell_option(value: Any) -> str:
    """Return an option's value as a message gives it."""
    if value is None or isinstance(value, bool):
        return "given" if value else "not given"
    return str(value)


def input_difference(earlier: Manifest, fingerprints: Fingerprints) -> str | None:
    """Say which of the earlier job's inputs had another fingerprint, or return None."""
    for key, (digest, subject) in fingerprints.items():
        if earlier.input.get(key) != digest:
            return f"its {subject} were not these"
    return None


def rule_difference(earlier: Manifest, now: Manifest, oldest_format: int) -> str | None:
    """Say why an earlier run's tiles cannot be joined with today's, or return None if they can."""
    release = f"dscan {earlier.versions['dscan']}"
    has_other_method = earlier.study.get("method") != now.study.get("method")
    if earlier.format_version < oldest_format or has_other_method:
        return f"{release} began it under other rules, which CHANGELOG.md gives"
    if (earlier.grid, earlier.pairs_tested) != (now.grid, now.pairs_tested):
        return f"{release} cut it into other tiles"
    return None
