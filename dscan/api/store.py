"""A store, as users hold it."""

import logging
import os
from dataclasses import asdict
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from dscan.arrays import Array, Ints, unpack
from dscan.fs import Folder
from dscan.genotypes.calls import PLANES
from dscan.genotypes.store.layout import plane_chunk
from dscan.genotypes.store.reader import StoreReader
from dscan.machine.resources import available_memory
from dscan.messages.display import Facts, Summarised, listing, size
from dscan.messages.errors import InputError
from dscan.options import PlotOptions, SubsetOptions, flag_of
from dscan.options.signatures import takes

if TYPE_CHECKING:
    import pandas
    import xarray
    from matplotlib.figure import Figure

GENOTYPES_FIGURE = "dscan.analyses.pictures.region:of_genotypes"

_CALLS_AT_ONCE = 1 << 24
_KINDS_OF_CALLS = {
    "phased": "phased heterozygotes",
    "haploid": "haploid calls",
    "missing": "missing calls",
}


class Store(Summarised):
    """Imported genotypes, from `dscan.import_genotypes` or `dscan.open_store`."""

    def __init__(self, path: Folder) -> None:
        self._reader = reader = StoreReader(path)
        self.path, self.n_variants, self.n_samples = str(path), reader.n_variants, reader.n_samples

    @property
    def samples(self) -> list[str]:
        return list(self._reader.samples.names)

    @property
    def contigs(self) -> list[str]:
        return list(self._reader.contigs)

    def info(self) -> dict[str, Any]:
        """What `dscan info --json` prints."""
        own = self._reader.description
        shown = {key: own[key] for key in own if key not in ("arrays", "checksums")}
        return {"type": "store", "path": self.path, **shown, "contigs": self.contigs}

    @takes(SubsetOptions)
    def variants(self, **subset: Any) -> "pandas.DataFrame":
        """A row for each variant, or for each of a subset, by its `index` in the store."""
        import pandas

        reader, (rows, _) = self._reader, self._subset(subset)
        ref, alt = reader.rows("variant_allele", rows).T
        columns = {
            "chrom": np.array(reader.contigs, object)[reader.contig[rows]],
            "pos": reader.position[rows],
            **{
                name: own.astype(object)
                for name, own in (
                    ("id", reader.rows("variant_id", rows)),
                    ("ref", ref),
                    ("alt", alt),
                )
            },
        }
        if reader.has("variant_cm"):
            columns["cm"] = reader.rows("variant_cm", rows)
        return pandas.DataFrame(columns, pandas.Index(rows, name="index"))

    def sample_table(self) -> "pandas.DataFrame":
        """A row for each sample, by its name, with any `family` and `phenotype` of the input."""
        import pandas

        columns = {name: self._reader.text(f"sample_{name}") for name in ("family", "phenotype")}
        return pandas.DataFrame(
            {name: own for name, own in columns.items() if own},
            pandas.Index(self.samples, name="IID"),
        )

    @takes(SubsetOptions)
    def genotypes(self, **subset: Any) -> NDArray[np.int8]:
        """[variant, sample] counts of ALT, with -1 for a missing call, in the store's order.

        A haploid call counts as a homozygote. The rows are those of `variants` for the same subset.
        """
        rows, samples = self._subset(subset)
        if (needed := len(rows) * len(samples)) > available_memory():
            raise InputError(
                f"Those genotypes take {size(needed)}. Give a region, or use to_xarray()."
            )
        counts, step = (
            np.zeros((len(rows), len(samples)), np.int8),
            max(1, _CALLS_AT_ONCE // self.n_samples),
        )
        worth = {"het": 1, "hom_alt": 2, "missing": -1}
        for first in range(0, len(rows), step):
            for plane, bits in self._reader.calls([*worth], rows[first : first + step]).items():
                counts[first : first + step] += unpack(bits).take(samples, axis=1) * np.int8(
                    worth[plane]
                )
        self._reader.check_unchanged()
        return counts

    def to_xarray(self) -> "xarray.Dataset":
        """A lazy Dataset, with sgkit's names. It needs xarray."""
        import dask.array

        try:
            import xarray
        except ImportError as error:
            raise InputError("to_xarray needs xarray. Install it: pip install xarray.") from error
        reader, chunk = self._reader, plane_chunk(self.n_samples)
        rows = dask.array.arange(
            self.n_variants, chunks=chunk * max(1, _CALLS_AT_ONCE // chunk // self.n_samples)
        )
        shape, by_call = (*rows.chunks, (self.n_samples,), (3,)), ("variants", "samples", "ploidy")
        calls = rows.map_blocks(
            _alleles,
            reader.path,
            reader.fingerprint,
            new_axis=(1, 2),
            chunks=shape,
            meta=np.empty((0, 0, 0), np.int8),
        )
        return xarray.Dataset(
            {
                "call_genotype": (by_call, calls[..., :2]),
                "call_genotype_mask": (by_call, calls[..., :2] < 0),
                "call_genotype_phased": (by_call[:2], calls[..., 2] > 0),
                "variant_contig": ("variants", reader.contig),
                "variant_position": ("variants", reader.position),
                "variant_id": ("variants", reader.column("variant_id").astype(object)),
                "variant_allele": (
                    ("variants", "alleles"),
                    reader.column("variant_allele").astype(object),
                ),
                "contig_id": ("contigs", np.array(self.contigs, object)),
                "sample_id": ("samples", np.array(self.samples, object)),
            }
        )

    @takes(PlotOptions, also=("ax",))
    def plot(self, path: str | os.PathLike[str] | None = None, **given: Any) -> "Figure":
        """Draw the LD of a `region`, and save the picture if a .png, .svg or .pdf is named."""
        from dscan.results.drawing import plot_with_options

        return plot_with_options(GENOTYPES_FIGURE, self._reader.path, [self.path], path, given)

    def _subset(self, given: dict[str, Any]) -> tuple[Ints, Ints]:
        """The places of its variants, and of its samples."""
        from dscan.options import ScanOptions
        from dscan.study import Chooser
        from dscan.tables.in_memory import as_files

        with as_files(given, SubsetOptions) as own:
            study = Chooser(
                self._reader, {}, ScanOptions(**asdict(SubsetOptions.only(own)))
            ).study()
        for warning in study.warnings:
            logging.getLogger(__name__).warning("%s", warning)
        chosen = study.holds(np.arange(self.n_variants))
        if study.not_in_list is not None:
            chosen &= ~study.not_in_list
        return np.flatnonzero(chosen), np.flatnonzero(study.samples)

    def facts(self) -> tuple[str, Facts]:
        description = self._reader.description
        source = description["source"]
        calls = [words for plane, words in _KINDS_OF_CALLS.items() if self._reader.has(plane)]
        facts = [
            ("Source", f"{listing(source.get('inputs', source['files']), 3)} ({source['format']})"),
            ("Samples", f"{self.n_samples:,}"),
            ("Variants", f"{self.n_variants:,}" + ("" if source["was_sorted"] else ", now sorted")),
            ("Contigs", listing(self.contigs)),
            ("Holds", ", ".join(calls) or "unphased diploid calls, none missing"),
        ]
        if options := source.get("options"):
            words = (flag_of(k) + ("" if v is True else f" {v}") for k, v in options.items())
            facts.insert(1, ("Options", " ".join(words)))
        if source.get("phenotype"):
            facts.append(("Phenotype", source["phenotype"]))
        if simulation := source.get("simulation"):
            facts.append(("Planted", simulation["description"]))
        facts += [("Note", f"{note}: {count:,}") for note, count in description["notes"].items()]
        return f"dscan store {self.path}", facts

    def __repr__(self) -> str:
        sizes = f"{self.n_variants:,} variants, {self.n_samples:,} samples"
        return f"<dscan.Store {self.path}: {sizes}>"


def _alleles(rows: Ints, path: Folder, fingerprint: str) -> Array:
    """[variant, sample, first allele or second allele or whether it is phased]"""
    reader = StoreReader(path, fingerprint)
    calls, none = reader.calls(PLANES, rows), np.zeros((len(rows), reader.n_samples), np.bool_)
    reader.check_unchanged()
    het, both, missing, haploid, phased, first = (
        unpack(calls[name], reader.n_samples) if name in calls else none for name in PLANES
    )
    alleles = np.stack([both | first, both | (het & ~first), phased | ~(het | missing)], 2).view(
        np.int8
    )
    alleles[missing, :2], alleles[haploid, 1] = -1, -2
    return alleles
