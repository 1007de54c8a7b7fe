"""`dscan refine`, from its paths to its result."""

import logging
import time
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import pyarrow as pa

from dscan.calls import pack
from dscan.cluster.connect import Cluster, Venue
from dscan.errors import InputError
from dscan.options.refining import RefineOptions
from dscan.outputs import unique, writing
from dscan.progress import Reporter
from dscan.refinement import table
from dscan.refinement.adjustment import Adjustment, adjust
from dscan.refinement.fitting import fit_hits
from dscan.refinement.links import find_links
from dscan.refinement.loci import locus_pairs
from dscan.refinement.source import Source
from dscan.results.log import State, published_parts, read_state
from dscan.results.manifest import (
    PRIVATE,
    Manifest,
    check_target,
    different_job,
    option_difference,
    read_manifest,
)
from dscan.results.whole import write_whole
from dscan.scans.access import Access
from dscan.scans.design import Columns
from dscan.scans.job import versions
from dscan.scans.opening import Inputs
from dscan.scans.stores import Rows, Stores
from dscan.storage import Folder, refuse_nested

logger = logging.getLogger(__name__)

# The others name files or say how to read them. What is read is compared by its fingerprint.
_COMPARED = ("locus_r2", "locus_kb")


def refine(
    result: Folder,
    output: Folder,
    options: RefineOptions,
    overwrite: bool,
    venue: Venue,
    report: Reporter,
) -> None:
    """Bad input, a failure or an interruption leaves `output` as it was."""
    source = Source(result)
    with writing(output):
        if output.resolved() == result.resolved():
            raise InputError(
                f"{output} is the scan that is to be refined, and is never replaced. Choose "
                "another output path."
            )
        refuse_nested(output)
        check_target(output)
        earlier = None if overwrite else read_manifest(output)
        if earlier:
            _check_same_job(output, earlier, source, options)
        with (
            (output / PRIVATE).prepared(),
            source.stores(options, output, venue.options, report) as stores,
        ):
            case, control = (source.group(name, stores.n_samples) for name in ("case", "control"))
            adjustment = adjust(stores.first, case, control, options)
            if earlier and _is_complete(output, earlier, adjustment):
                logger.info("%s is already complete.", output)
                return
            if not source.hits:
                adjustment.warnings.append(
                    f"{result} has no hits. To refine its best pairs, scan with --top."
                )
            for warning in adjustment.warnings:
                logger.warning("%s", warning)
            refined, figures, state = _compute(source, stores, adjustment, options, venue, report)
            manifest = _manifest(source, adjustment, options, figures)
            variants = result, source.manifest.names.variants
            write_whole(output, manifest, refined, variants, state, overwrite or bool(earlier))
            read = {reader.path.resolved() for reader in stores.readers}
            Inputs([], output, venue.options).discard_all_but(read)


def _check_same_job(
    output: Folder, earlier: Manifest, source: Source, options: RefineOptions
) -> None:
    if earlier.scan != "refine":
        raise different_job(output, f"that was `dscan {earlier.scan}`")
    if earlier.input["scan_id"] != source.manifest.id:
        raise different_job(output, "it refined the hits of another scan")
    now = {name: getattr(options, name) for name in _COMPARED}
    if difference := option_difference(earlier.options, now):
        raise different_job(output, difference)


def _is_complete(output: Folder, earlier: Manifest, adjustment: Adjustment) -> bool:
    if earlier.input["covariates_fingerprint"] != adjustment.fingerprint:
        raise different_job(output, "its covariates were not these")
    state = read_state(output, earlier.names)
    published_parts(output, earlier.names, state)
    return state.complete


def _compute(
    source: Source,
    stores: Stores,
    adjustment: Adjustment,
    options: RefineOptions,
    venue: Venue,
    report: Reporter,
) -> tuple[pa.Table, Columns, State]:
    hits, started = source.table(), time.monotonic()
    order, figures, workers = np.zeros(0, np.intp), Columns(), list[dict[str, Any]]()
    if len(hits):
        rows = source.rows(hits, stores)
        with venue.open() as cluster:
            figures, workers = fit_hits(cluster, Access.to(stores), rows, adjustment, report)
            order = table.best_first(figures)
            figures = {name: column[order] for name, column in figures.items()}
            figures |= _group(cluster, stores, rows[order], adjustment, options, report)
        figures["lrt_rank"] = 1 + np.arange(len(hits))
    refined = table.refined_table(hits, order, figures)
    state = State(
        pairs_done=source.manifest.pairs_tested,
        hits=len(refined),
        best=table.best_leads(refined, figures),
        workers=workers,
        seconds=time.monotonic() - started,
    )
    return refined, figures, state


def _group(
    cluster: Cluster,
    stores: Stores,
    rows: Rows,
    adjustment: Adjustment,
    options: RefineOptions,
    report: Reporter,
) -> Columns:
    samples, limits = pack(adjustment.used), (options.locus_r2, options.locus_kb)
    numbers, is_lead = locus_pairs(*find_links(cluster, stores, rows, samples, *limits, report))
    return {"locus_pair": numbers, "is_lead": is_lead}


def _manifest(
    source: Source, adjustment: Adjustment, options: RefineOptions, figures: Columns
) -> Manifest:
    """That of the scan, which says what was tested and how to draw it, with what is new."""
    scan, used = source.manifest, len(adjustment.is_case)
    cases = int(adjustment.is_case.sum())
    samples = scan.study["samples"] | {"used": used, "cases": cases, "controls": used - cases}
    samples["removed"] = samples["removed"] | adjustment.removed
    own = {name: value for name, value in asdict(options).items() if not name.startswith("input")}
    identity = {"scan_id": scan.id, "covariates_fingerprint": adjustment.fingerprint}
    study = {
        "refined_from": str(source.folder),
        **source.outcome,
        "samples": samples,
        "covariates": adjustment.description,
        **table.tallies(figures),
        "warnings": adjustment.warnings,
    }
    return replace(
        scan,
        id=unique(),
        scan="refine",
        options=scan.options | own,
        input=scan.input | identity,
        figures=[*scan.figures, *table.FIGURES],
        study=scan.study | study,
        versions=versions(),
    )
