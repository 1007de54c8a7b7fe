"""Reading each variant's annotations, for LD scores."""

from collections.abc import Callable
from pathlib import Path

import numpy as np
import pyarrow as pa

from dscan.arrays import Array, Ints
from dscan.arrow import batch_of
from dscan.messages.display import counted, listing
from dscan.messages.errors import InputError
from dscan.options.limits import MAX_ANNOTATION
from dscan.study import Stores
from dscan.study.matching import match_entries
from dscan.study.variant_index import VariantIndex
from dscan.tables.cells import as_number, plain_name
from dscan.tables.headings import USUAL, has_role
from dscan.tables.piece import Piece
from dscan.tables.variant_table import open_headed

_ALLELE_HEADINGS = ("a1", "a2", "ref", "alt")


def read_annotations(
    stores: Stores, source: str, warn: Callable[..., None]
) -> tuple[list[str], Array, Ints]:
    """Read a table of annotations.

    Return their names, their values [entry, annotation], and each variant's entry, or -1.
    """
    table = open_headed(source, [*USUAL["id"], *USUAL["position"], r"[^\W\d]\w*"])
    table.choose_identity()
    # An annotation may be headed EA or Reference.
    for role, column in [*table.columns.items()]:
        is_numeric = all(as_number(cell) is not None for cell in table.top_cells(column))
        is_allele = role not in ("id", "contig", "position")
        if is_allele and is_numeric and plain_name(table.headings[column]) not in _ALLELE_HEADINGS:
            del table.columns[role]
    columns = [
        column
        for column, heading in enumerate(table.headings)
        if heading and column not in table.columns.values() and not has_role(heading, "cm")
    ]
    names = [table.headings[column] for column in columns]
    if not names or len(set(names)) < len(names):
        raise table.lacks(
            "annotations, each under a heading of its own", "Add a header, and a column for each."
        )
    pieces = table.pieces(
        lambda piece: (batch_of(table.identity(piece)), _read_values(piece, columns)), columns
    )
    batches, values = zip(*pieces, strict=True)
    entries = pa.Table.from_batches(batches)
    # The extra element takes the entries whose row is -1.
    entry_of_row = np.full(stores.n_variants + 1, -1)
    if table.names_variants:
        matches = match_entries(VariantIndex.of_store(stores.first), entries, Path(source).name)
        entry_of_row[matches.rows] = np.arange(len(entries))
        warn(*matches.warnings)
    elif len(entries) == stores.n_variants and stores.first.description["source"]["was_sorted"]:
        entry_of_row[:-1] = np.arange(len(entries))
    if entry_of_row[:-1].max() < 0:
        raise InputError(
            f"{source} has {counted(len(entries), 'row')} under {listing(table.headings, 6)}, and "
            f"names none of the {stores.n_variants:,} variants. Give it a column SNP of their IDs, "
            "or else a row for each in the order of their positions."
        )
    return names, np.concatenate(values), entry_of_row[:-1]


def _read_values(piece: Piece, columns: list[int]) -> Array:
    """Read some rows' annotations, as float16 if that is exact. Refuse missing and huge ones."""
    numbers = np.column_stack([piece.numbers(column) for column in columns])
    for column, values in zip(columns, numbers.T, strict=True):
        remedy = "Write a number there, such as 0."
        piece.refuse(column, np.isnan(values), "which is missing", remedy)
        fault = f"which is beyond {MAX_ANNOTATION:g}"
        piece.refuse(column, np.abs(values) > MAX_ANNOTATION, fault, remedy)
    halved = numbers.astype(np.float16) if np.abs(numbers).max(initial=0) < 6e4 else numbers
    return halved if np.array_equal(halved, numbers) else numbers
