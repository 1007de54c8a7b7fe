"""A store, as users hold it."""

import logging
import os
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
from dscan.options import PlotOptions, ScanOptions, SubsetOptions, flag_of
from dscan.options.signatures import takes
from dscan.results.drawing import PLOT_KEYWORDS, plot_with_options
from dscan.tables.in_memory import with_frames

if TYPE_CHECKING:
    import pandas
    import xarray
    from matplotlib.figure import Figure

GENOTYPES_FIGURE = "dscan.figures.content.genotypes:plot_genotypes"

_CALLS_AT_ONCE = 1 << 24
_ALT_COUNTS = {"het": 1, "hom_alt": 2, "missing": -1}
_KINDS_OF_CALLS = {
    "phased": "phased heterozygotes",
    "haploid": "haploid calls",
    "missing": "missing calls",
}


class Store(Summarised):
    """Imported genotypes, from `dscan.import_genotypes` or `dscan.open_store`."""

    def __init__(self, path: Folder) -> None:
        self._reader = StoreReader(path)
        self.path = str(path)
        self.n_variants = self._reader.n_variants
        self.n_samples = self._reader.n_samples

    @property
    def samples(self) -> list[str]:
        """Return the names of the samples, in the store's order."""
        return list(self._reader.samples.names)

    @property
    def contigs(self) -> list[str]:
        """Return the names of the contigs, in the store's order."""
        return list(self._reader.contigs)

    def info(self) -> dict[str, Any]:
        """Return what `dscan info --json` prints."""
        hidden = ("arrays", "checksums")
        shown = {key: value for key, value in self._reader.description.items() if key not in hidden}
        return {"type": "store", "path": self.path, **shown, "contigs": self.contigs}

    @takes(SubsetOptions)
    def variants(self, **subset: Any) -> "pandas.DataFrame":
        """Return a row for each variant, or for each of a subset, by its `index` in the store."""
        import pandas

        reader = self._reader
        indexes, _ = self._choose_subset(subset)
        ref, alt = reader.rows("variant_allele", indexes).T
        columns = {
            "chrom": np.array(reader.contigs, object)[reader.contig[indexes]],
            "pos": reader.position[indexes],
            "id": reader.rows("variant_id", indexes).astype(object),
            "ref": ref.astype(object),
            "alt": alt.astype(object),
        }
        if reader.has("variant_cm"):
            columns["cm"] = reader.rows("variant_cm", indexes)
        return pandas.DataFrame(columns, pandas.Index(indexes, name="index"))

    def sample_table(self) -> "pandas.DataFrame":
        """Return a row for each sample, by name, with any `family` and `phenotype` of the input."""
        import pandas

        columns = {name: self._reader.text(f"sample_{name}") for name in ("family", "phenotype")}
        return pandas.DataFrame(
            {name: cells for name, cells in columns.items() if cells},
            pandas.Index(self.samples, name="IID"),
        )

    @takes(SubsetOptions)
    def genotypes(self, **subset: Any) -> NDArray[np.int8]:
        """Return counts of ALT by [variant, sample], in the store's order. A missing call is -1.

        A haploid call counts as a homozygote. The rows are those of `variants` for the same subset.
        """
        indexes, samples = self._choose_subset(subset)
        needed = len(indexes) * len(samples)
        if needed > available_memory():
            raise InputError(
                f"Those genotypes take {size(needed)}. Give a region, or use to_xarray()."
            )
        counts = np.zeros((len(indexes), len(samples)), np.int8)
        step = max(1, _CALLS_AT_ONCE // self.n_samples)
        for first in range(0, len(indexes), step):
            part = slice(first, first + step)
            for plane, bits in self._reader.calls(list(_ALT_COUNTS), indexes[part]).items():
                counts[part] += unpack(bits).take(samples, axis=1) * np.int8(_ALT_COUNTS[plane])
        self._reader.check_unchanged()
        return counts

    def to_xarray(self) -> "xarray.Dataset":
        """Return the genotypes as a lazy Dataset, with sgkit's names. It needs xarray."""
        import dask.array

        try:
            import xarray
        except ImportError as error:
            raise InputError("to_xarray needs xarray. Install it: pip install xarray.") from error
        reader = self._reader
        store_chunk = plane_chunk(self.n_samples)
        chunk = store_chunk * max(1, _CALLS_AT_ONCE // store_chunk // self.n_samples)
        indexes = dask.array.arange(self.n_variants, chunks=chunk)
        calls = indexes.map_blocks(
            _read_alleles_and_phase,
            reader.path,
            reader.fingerprint,
            new_axis=(1, 2),
            chunks=(*indexes.chunks, (self.n_samples,), (3,)),
            meta=np.empty((0, 0, 0), np.int8),
        )
        by_call = ("variants", "samples", "ploidy")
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

    @takes(PlotOptions, also=PLOT_KEYWORDS)
    def plot(self, path: str | os.PathLike[str] | None = None, **given: Any) -> "Figure":
        """Draw the LD of a `region`, and save the picture if a .png, .svg or .pdf is named."""
        return plot_with_options(GENOTYPES_FIGURE, self._reader.path, [self.path], path, given)

    def _choose_subset(self, given: dict[str, Any]) -> tuple[Ints, Ints]:
        """Return the indexes of the variants, and of the samples, that the keywords choose."""
        from dscan.study import Chooser

        options = ScanOptions(**vars(SubsetOptions.only(with_frames(given))))
        study = Chooser(self._reader, {}, options).study()
        for warning in study.warnings:
            logging.getLogger(__name__).warning("%s", warning)
        chosen = study.holds(np.arange(self.n_variants))
        if study.not_in_list is not None:
            chosen &= ~study.not_in_list
        return np.flatnonzero(chosen), np.flatnonzero(study.samples)

    def facts(self) -> tuple[str, Facts]:
        """Return the title and the rows of the printed summary of the store."""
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
            words = [
                flag_of(name) if value is True else f"{flag_of(name)} {value}"
                for name, value in options.items()
            ]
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


def _read_alleles_and_phase(indexes: Ints, path: Folder, fingerprint: str) -> Array:
    """Read some variants' calls as [variant, sample, (first allele, second allele, is phased)].

    As in sgkit, a missing allele is -1, and the second allele of a haploid call is -2.
    """
    reader = StoreReader(path, fingerprint)
    calls = reader.calls(PLANES, indexes)
    reader.check_unchanged()
    all_false = np.zeros((len(indexes), reader.n_samples), np.bool_)
    het, hom_alt, missing, haploid, phased, alt_first = (
        unpack(calls[name], reader.n_samples) if name in calls else all_false for name in PLANES
    )
    first = hom_alt | alt_first
    second = hom_alt | (het & ~alt_first)
    is_phased = phased | ~(het | missing)
    alleles = np.stack([first, second, is_phased], 2).view(np.int8)
    alleles[missing, :2] = -1
    alleles[haploid, 1] = -2
    return alleles
