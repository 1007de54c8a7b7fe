"""The hit table as text for other programs: one file, or one for each region pair."""

import logging
import os
import re
from collections.abc import Iterable, Iterator
from itertools import groupby, pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa

from dscan.fs.output_files import OutputFiles
from dscan.fs.targets import InputPaths, check_file
from dscan.messages.errors import InputError
from dscan.results.arrow import to_numpy
from dscan.results.export.reports import Report
from dscan.results.export.sorting import sorted_tables
from dscan.results.rows import Rows
from dscan.results.schema import Order
from dscan.results.text import write_table

logger = logging.getLogger(__name__)

_ROWS_AT_ONCE = 65_536
_PER_PAIR = re.compile(r"pair-\d+\.(tsv|ld|epi\.(cc|qt))(\.gz)?")


def export_file(rows: Rows, report: Report, order: Order, files: OutputFiles) -> None:
    name = files.paths[0].name
    with files.drafting() as scratch:
        write_report(_sorted(rows, report, order, scratch), report, scratch / name, name)


def per_pair_files(
    folder: Path, report: Report, count: int, inputs: InputPaths, command: str, overwrite: bool
) -> OutputFiles:
    """Return the reports of `count` region pairs, and then the earlier ones that are to go."""

    def check(path: Path, inputs: InputPaths, may_replace: bool) -> None:
        check_file(path, inputs, overwrite=True)
        if path.exists() and not may_replace:
            raise InputError(
                f"{folder} holds reports already. Choose another folder, or replace them with "
                "--overwrite."
            )

    if os.path.lexists(folder) and not folder.is_dir():
        raise InputError(
            f"{folder} is not a folder. With --per-pair, name a folder for the reports."
        )
    suffix = report.suffix + (".gz" if folder.suffix == ".gz" else "")
    reports = [folder / f"pair-{number}{suffix}" for number in range(count)]
    earlier = [path for path in sorted(folder.glob("pair-*")) if _PER_PAIR.fullmatch(path.name)]
    return OutputFiles([*dict.fromkeys(reports + earlier)], inputs, command, overwrite, check)


def export_per_pair(
    rows: Rows, report: Report, order: Order, files: OutputFiles, count: int
) -> None:
    """Write a report for each of `count` region pairs, also for those without a hit."""
    names = [path.name for path in files.paths[:count]]
    order = [("region_pair", "ascending"), *(key for key in order if key[0] != "region_pair")]
    with files.drafting() as scratch:
        pieces = _by_region_pair(_sorted(rows, report, order, scratch))
        for number, group in groupby(pieces, lambda piece: piece[0]):
            write_report(
                (batch for _, batch in group), report, scratch / names[number], names[number]
            )
        for name in names:
            if not (scratch / name).exists():
                write_report([], report, scratch / name, name)


def _sorted(rows: Rows, report: Report, order: Order, scratch: Path) -> Iterator[pa.RecordBatch]:
    batches = rows.read([*report.columns, *(name for name, _ in order)])
    count = 0
    for table in sorted_tables(batches, order, scratch):
        count += len(table)
        yield from filter(len, table.to_batches(_ROWS_AT_ONCE))
    if not count and (asked := [words for one in rows.filters for words in one.words]):
        logger.warning("No row is of a pair with %s, so none is written.", " and ".join(asked))


def _by_region_pair(batches: Iterable[pa.RecordBatch]) -> Iterator[tuple[int, pa.RecordBatch]]:
    for batch in batches:
        numbers = to_numpy(batch["region_pair"])
        for start, stop in pairwise([0, *(np.flatnonzero(np.diff(numbers)) + 1), len(batch)]):
            yield int(numbers[start]), batch.slice(start, stop - start)


def write_report(batches: Iterable[pa.RecordBatch], report: Report, draft: Path, name: str) -> None:
    write_table(draft, batches, report.layout, name)
