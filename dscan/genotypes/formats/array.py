"""Genotypes that are already in a NumPy array."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from dscan.arrays import Array
from dscan.genotypes.calls import Genotypes, VariantBatch
from dscan.genotypes.filters import apply_filters
from dscan.genotypes.formats.alleles import ABSENT, MISSING, Site, from_alleles, from_genotypes
from dscan.genotypes.formats.reading import batch_rows, check_sample_count
from dscan.machine.cores import core_count
from dscan.machine.threads import Pool
from dscan.messages.display import quoted
from dscan.messages.errors import InputError
from dscan.messages.progress import Progress, Reporter
from dscan.options import ImportOptions
from dscan.options.limits import MAX_POSITION
from dscan.tables.phenotypes import PHENOTYPE_ARRAY

_NAME = "the array"


class ArraySource:
    """The arguments of `dscan.from_array`, checked."""

    files = names = (_NAME,)
    threads: int = core_count()

    def __init__(self, genotypes: ArrayLike, phased: bool, **labels: ArrayLike | None) -> None:
        try:
            self._calls = calls = np.asanyarray(genotypes)
        except ValueError as error:
            raise InputError("The rows of genotypes differ in length. Give an array.") from error
        if calls.dtype.kind not in "biuf" or calls.ndim not in (2, 3) or not calls.size:
            raise InputError(
                "genotypes must be numbers, as [variant, sample] or [variant, sample, copy], not "
                f"{calls.dtype} of shape {calls.shape}."
            )
        if not isinstance(phased, bool | np.bool_) or (phased and calls.ndim == 2):
            raise InputError(
                "phased must be True or False, and True only for [variant, sample, copy] alleles."
            )
        variants, samples = calls.shape[:2]
        check_sample_count("The array", samples)
        self._phased = bool(phased)
        self.choices: dict[str, object] = {}

        def texts(name: str, count: int, per: str, default: ArrayLike) -> list[str]:
            """Return the argument `name`, or its default, as a text for each sample or variant."""
            values = _label_column(
                name, default if labels[name] is None else labels[name], count, per
            )
            return [_label_text(value) for value in values.tolist()]

        self._samples = texts("samples", samples, "sample", np.arange(1, samples + 1))
        self._phenotypes = None
        if labels["phenotype"] is not None:
            self._phenotypes = texts("phenotype", samples, "sample", "")
        self._contigs = texts("contigs", variants, "variant", "1")
        self._names = [texts(name, variants, "variant", ".") for name in ("ids", "ref", "alt")]
        self._positions = _checked_positions(labels["positions"], variants)

    def digest(self) -> str:
        """Hash the calls and their labels."""
        labels = [self._samples, self._phenotypes, self._contigs, self._names, self._positions]
        total = hashlib.sha256(json.dumps([self._calls.shape, self._phased, labels]).encode())
        for rows in self._batches():
            total.update(self._checked_calls(rows).tobytes())
        return total.hexdigest()

    @contextmanager
    def open(self, report: Reporter, pool: Pool) -> Iterator[Genotypes]:
        """Open the array as a stream of variants."""

        def variants() -> Iterator[VariantBatch]:
            """Yield the array's variants in batches, and report the progress."""
            done = 0
            for batch in pool.map(self._decode, self._batches()):
                done += len(batch.position) * self._calls[0].nbytes
                report(Progress(stage="import", done=done, total=self._calls.nbytes))
                yield batch

        notes: Counter[str] = Counter()
        yield Genotypes(
            format="array",
            samples=self._samples,
            phenotypes=self._phenotypes,
            phenotype_column=PHENOTYPE_ARRAY,
            variants=apply_filters(variants(), _NAME, len(self._samples), ImportOptions(), notes),
            notes=notes,
        )

    def _batches(self) -> Iterator[slice]:
        """Yield the slices of the array's rows that are converted at once."""
        step = batch_rows(len(self._samples))
        return (slice(start, start + step) for start in range(0, len(self._calls), step))

    def _checked_calls(self, rows: slice) -> NDArray[np.int8]:
        """Return some rows as int8, with -1 for a missing call, and refuse any other value."""
        values = np.ma.filled(self._calls[rows].astype(np.float64), np.nan)
        values[np.isnan(values)] = MISSING
        is_counts = values.ndim == 2
        if is_counts:
            values[values < 0] = MISSING
        wrong = ~np.isin(values, (MISSING, 0, 1, 2) if is_counts else (ABSENT, MISSING, 0, 1))
        if wrong.any():
            row, *rest = np.argwhere(wrong)[0].tolist()
            allowed = "0, 1 or 2, or a negative number or NaN if it is missing"
            if not is_counts:
                allowed = "0 for REF, 1 for ALT, -1 if it is missing, or -2 for no allele"
            raise InputError(
                f"genotypes{[rows.start + row, *rest]} is {values[(row, *rest)]:g}. "
                f"Each value must be {allowed}."
            )
        return values.astype(np.int8)

    def _decode(self, rows: slice) -> VariantBatch:
        """Convert a slice of the array's rows to a batch of variants."""
        columns: tuple[list[Any], ...] = (self._contigs, self._positions, *self._names)
        labels = zip(*(column[rows] for column in columns), strict=True)
        sites = [
            Site(contig, position, name, ref, [alt]) for contig, position, name, ref, alt in labels
        ]
        calls = self._checked_calls(rows)
        if calls.ndim == 2:
            return from_genotypes(sites, calls)
        return from_alleles(_NAME, sites, calls, keep_half_calls=False, phased=self._phased)


def _label_column(name: str, given: Any, count: int, per: str) -> Array:
    """Return the argument `name` as an array of `count` values, or refuse its shape.

    `per` is "sample" or "variant". A single contig, ID or allele stands for all.
    """
    try:
        values = np.asanyarray(given, object)
    except ValueError as error:
        raise InputError(f"{name} is ragged. Give one value for each {per}.") from error
    if values.ndim == 0 and name in ("contigs", "ids", "ref", "alt"):
        return np.broadcast_to(values, count)
    if values.shape != (count,):
        raise InputError(
            f"{name} needs one value for each {per}, of which genotypes has {count:,}, but its "
            f"shape is {values.shape}. The variants are the rows of genotypes: transpose it if "
            "its rows are samples."
        )
    return values


def _label_text(value: object) -> str:
    """Convert a label to text, with a full stop for None."""
    if isinstance(value, bytes):
        return value.decode(errors="replace")
    return "." if value is None else str(value)


def _checked_positions(given: ArrayLike | None, variants: int) -> list[int]:
    """Return the given positions as checked whole numbers, or by default 1, 2, 3 and so on."""
    if given is None:
        return list(range(1, variants + 1))
    values = _label_column("positions", given, variants, "variant").tolist()
    for value in values:
        is_number = isinstance(value, int | float | np.integer | np.floating)
        if not (is_number and 0 <= value <= MAX_POSITION and value == int(value)):
            raise InputError(
                f"positions must be whole numbers from 0 to 2^40, not {quoted(value)}."
            )
    return [int(value) for value in values]
