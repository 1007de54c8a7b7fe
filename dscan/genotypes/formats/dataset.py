"""Genotypes that are in an xarray Dataset with sgkit's names."""

import hashlib
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from dask.system import CPU_COUNT

from dscan.arrays import Array
from dscan.genotypes.calls import Genotypes, Variants
from dscan.genotypes.filters import filtered
from dscan.genotypes.formats.alleles import Site, from_alleles
from dscan.genotypes.formats.reading import batch_rows, check_sample_count
from dscan.genotypes.formats.vcf.vcz import as_texts
from dscan.machine.threads import Pool
from dscan.messages.display import listing
from dscan.messages.errors import InputError
from dscan.messages.progress import Progress, Reporter
from dscan.options import ImportOptions

_NAME = "the Dataset"
_NEEDED = ("call_genotype", "variant_contig", "variant_position", "variant_allele", "sample_id")


class DatasetSource:
    files = names = (_NAME,)
    threads: int = CPU_COUNT

    def __init__(self, dataset: Any, options: ImportOptions) -> None:
        if lacking := [name for name in _NEEDED if name not in dataset.variables]:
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
        self._dataset, self._options, self.choices = (
            dataset.transpose("variants", ...),
            options,
            options.choices(),
        )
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
        """Sites, alleles and phase. Each of Dask's chunks is computed once."""
        dataset, step = self._dataset, batch_rows(2 * len(self._samples))
        names = [
            name
            for name in (*_NEEDED[:-1], "variant_id", "call_genotype_phased")
            if name in dataset.variables
        ]
        chunk = max(step, *dataset["call_genotype"].chunksizes.get("variants", (1,)))
        for first in range(0, dataset.sizes["variants"], chunk):
            part = {name: dataset[name][first : first + chunk].values for name in names}
            ids = (
                as_texts(part["variant_id"])
                if "variant_id" in part
                else ["."] * len(part["variant_position"])
            )
            labels = zip(
                part["variant_contig"].tolist(),
                part["variant_position"].tolist(),
                ids,
                map(as_texts, part["variant_allele"]),
                strict=True,
            )
            sites = [
                Site(
                    self._contigs[contig], position, name or ".", ref, [alt for alt in alts if alt]
                )
                for contig, position, name, (ref, *alts) in labels
            ]
            calls = np.nan_to_num(part["call_genotype"], nan=-1).astype(np.int16)
            phased = part.get("call_genotype_phased", np.zeros(calls.shape[:2])).astype(np.bool_)
            for start in range(0, len(sites), step):
                yield (
                    sites[start : start + step],
                    calls[start : start + step],
                    phased[start : start + step],
                )

    def digest(self) -> str:
        totals = [hashlib.sha256(repr((self._samples, self.choices)).encode()) for _ in range(3)]
        for sites, calls, phased in self._batches():
            for total, part in zip(
                totals,
                ("".join(map(repr, sites)).encode(), calls.tobytes(), phased.tobytes()),
                strict=True,
            ):
                total.update(part)
        return hashlib.sha256(b"".join(total.digest() for total in totals)).hexdigest()

    @contextmanager
    def open(self, report: Reporter, pool: Pool) -> Iterator[Genotypes]:
        def variants() -> Iterator[Variants]:
            done, keeps = 0, self._options.half_calls == "haploid"
            for sites, calls, phased in self._batches():
                yield from_alleles(_NAME, sites, calls, keep_half_calls=keeps, phased=phased)
                report(
                    Progress(
                        stage="import",
                        done=(done := done + calls.size),
                        total=self._dataset["call_genotype"].size,
                    )
                )

        notes: Counter[str] = Counter()
        yield Genotypes(
            format="dataset",
            samples=self._samples,
            variants=filtered(variants(), _NAME, len(self._samples), self._options, notes),
            notes=notes,
        )
