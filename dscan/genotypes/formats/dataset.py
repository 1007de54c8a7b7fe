"""Genotypes that are in an xarray Dataset with sgkit's names."""

import hashlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np

from dscan.arrays import Array
from dscan.genotypes.calls import Genotypes, VariantBatch
from dscan.genotypes.filters import apply_filters
from dscan.genotypes.formats.alleles import Site, from_alleles
from dscan.genotypes.formats.reading import batch_rows, check_sample_count
from dscan.genotypes.formats.vcf.vcz import as_texts
from dscan.machine.cores import core_count
from dscan.machine.threads import Pool
from dscan.messages.display import listing
from dscan.messages.errors import InputError
from dscan.messages.progress import Progress, Reporter
from dscan.options import ImportOptions

_NAME = "the Dataset"
_NEEDED = ("call_genotype", "variant_contig", "variant_position", "variant_allele", "sample_id")


class DatasetSource:
    """An xarray Dataset of genotypes, checked and ready to import."""

    files = names = (_NAME,)
    threads: int = core_count()

    def __init__(self, dataset: Any, options: ImportOptions) -> None:
        lacking = [name for name in _NEEDED if name not in dataset.variables]
        if lacking:
            raise InputError(
                f"The Dataset lacks {listing(lacking)}. Give one with sgkit's variables."
            )
        if dataset["sample_id"].ndim != 1 or dataset["variant_contig"].dtype.kind not in "iu":
            raise InputError(
                "The Dataset's variables have lost their shapes or types, as `where` makes them. "
                "Choose variants and samples with `isel`."
            )
        if not dataset["variant_contig"].size:
            raise InputError("The Dataset has no variant. Give one that has some.")
        self._dataset = dataset.transpose("variants", ...)
        self._options = options
        self.choices = options.choices()
        self._samples = as_texts(dataset["sample_id"].values)
        check_sample_count("The Dataset", len(self._samples))
        contigs = (
            dataset["contig_id"].values
            if "contig_id" in dataset.variables
            else dataset.attrs.get("contigs", ())
        )
        self._contigs = as_texts(np.asarray(contigs))
        if int(dataset["variant_contig"].max()) >= len(self._contigs):
            raise InputError("The Dataset does not name its contigs. Give it a variable contig_id.")

    def _batches(self) -> Iterator[tuple[list[Site], Array, Array]]:
        """Yield the sites, alleles and phase of each batch, computing each Dask chunk once."""
        dataset = self._dataset
        step = batch_rows(2 * len(self._samples))
        wanted = (*_NEEDED[:-1], "variant_id", "call_genotype_phased")
        names = [name for name in wanted if name in dataset.variables]
        chunk_rows = max(step, *dataset["call_genotype"].chunksizes.get("variants", (1,)))
        for first in range(0, dataset.sizes["variants"], chunk_rows):
            chunk = {name: dataset[name][first : first + chunk_rows].values for name in names}
            sites = self._sites(chunk)
            calls = np.nan_to_num(chunk["call_genotype"], nan=-1).astype(np.int16)
            phased = chunk.get("call_genotype_phased", np.zeros(calls.shape[:2])).astype(np.bool_)
            for start in range(0, len(sites), step):
                part = slice(start, start + step)
                yield sites[part], calls[part], phased[part]

    def _sites(self, chunk: dict[str, Array]) -> list[Site]:
        """Return the labels of the records in a chunk of the Dataset's variables."""
        positions = chunk["variant_position"].tolist()
        ids = as_texts(chunk["variant_id"]) if "variant_id" in chunk else ["."] * len(positions)
        alleles = map(as_texts, chunk["variant_allele"])
        labels = zip(chunk["variant_contig"].tolist(), positions, ids, alleles, strict=True)
        return [
            Site(self._contigs[contig], position, name or ".", ref, [alt for alt in alts if alt])
            for contig, position, name, (ref, *alts) in labels
        ]

    def digest(self) -> str:
        """Hash the samples, options, sites, calls and phase, however they are chunked."""
        totals = [hashlib.sha256(repr((self._samples, self.choices)).encode()) for _ in range(3)]
        for sites, calls, phased in self._batches():
            parts = "".join(map(repr, sites)).encode(), calls.tobytes(), phased.tobytes()
            for total, part in zip(totals, parts, strict=True):
                total.update(part)
        return hashlib.sha256(b"".join(total.digest() for total in totals)).hexdigest()

    @contextmanager
    def open(self, report: Reporter, pool: Pool) -> Iterator[Genotypes]:
        """Open the Dataset as a stream of variants."""

        def variants() -> Iterator[VariantBatch]:
            """Yield the Dataset's variants in batches, and report the progress."""
            keep_half = self._options.half_calls == "haploid"
            total = self._dataset["call_genotype"].size
            done = 0
            for sites, calls, phased in self._batches():
                yield from_alleles(_NAME, sites, calls, keep_half_calls=keep_half, phased=phased)
                done += calls.size
                report(Progress(stage="import", done=done, total=total))

        notes: Counter[str] = Counter()
        yield Genotypes(
            format="dataset",
            samples=self._samples,
            variants=apply_filters(variants(), _NAME, len(self._samples), self._options, notes),
            notes=notes,
        )
