"""`dscan.import_genotypes` and `dscan.from_array`, which write stores."""

from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dscan.api.paths import PathLike, as_paths, is_dataset, output_folder
from dscan.api.store import Store
from dscan.fs import local_path, writing
from dscan.fs.targets import InputPaths, check_output_path
from dscan.genotypes.store.layout import ALL_ARRAYS
from dscan.messages.meter import reporter
from dscan.messages.progress import Reporter
from dscan.options import ImportOptions, OutputOptions, pick, refuse_unknown
from dscan.options.signatures import takes

if TYPE_CHECKING:
    from numpy.typing import ArrayLike
    from xarray import Dataset


@takes(ImportOptions, OutputOptions)
def import_genotypes(
    input: "PathLike | Iterable[PathLike] | Dataset",
    output: PathLike | None = None,
    *,
    progress: Reporter | None = None,
    **options: Any,
) -> Store:
    """Import a genotype file, several with the same samples, or an sgkit Dataset into a store.

    Without an `output`, the store lasts until Python ends. A store that is already at `output` is
    kept if it came from the same files and options. Any other is replaced only with `overwrite`.
    `progress` is called now and then with a `dscan.Progress`.
    """
    from dscan.genotypes.source import find_source

    refuse_unknown(options, ImportOptions, OutputOptions)
    import_options = pick(ImportOptions, options)
    overwrite = pick(OutputOptions, options).overwrite
    if is_dataset(input):
        from dscan.genotypes.formats.dataset import DatasetSource

        return _write_store(DatasetSource(input, import_options), [], output, overwrite, progress)
    source = find_source([local_path(path) for path in as_paths(input)], import_options)
    return _write_store(source, source.all_files, output, overwrite, progress)


def _write_store(
    source: Any,
    files: Sequence[Path],
    output: PathLike | None,
    overwrite: bool,
    progress: Reporter | None,
) -> Store:
    """Import the genotypes of `source` into a store, which may not replace its `files`."""
    from dscan.genotypes.importing import import_source

    folder = output_folder(output, "store.zarr")
    check_output_path(folder, InputPaths(files), ALL_ARRAYS)
    with reporter(progress) as report, writing(folder):
        import_source(source, source.digest(), folder, overwrite, report)
    return Store(folder)


def from_array(
    genotypes: "ArrayLike",
    output: PathLike | None = None,
    *,
    samples: "ArrayLike | None" = None,
    phenotype: "ArrayLike | None" = None,
    contigs: "ArrayLike | None" = None,
    positions: "ArrayLike | None" = None,
    ids: "ArrayLike | None" = None,
    ref: "ArrayLike | None" = None,
    alt: "ArrayLike | None" = None,
    phased: bool = False,
    overwrite: bool = False,
    progress: Reporter | None = None,
) -> Store:
    """Write an array with a row for each variant as a store.

    `genotypes` is [variant, sample] counts of ALT, with negative numbers or NaN for missing calls.
    Or it is [variant, sample, copy] alleles, which may be `phased`: 0 for REF, 1 for ALT, -1 if
    missing, and -2 for the second copy of a haploid call.

    `samples` (names) and `phenotype` (1/0, 2/1 or True/False for case/control) have a value for
    each sample. `contigs`, `positions`, `ids`, `ref` and `alt` have one for each variant, and all
    but `positions` may be one text for all. By default, samples and positions count from 1, on
    contig 1. `output`, `overwrite` and `progress` are as for `dscan.import_genotypes`.
    """
    from dscan.genotypes.formats.array import ArraySource

    source = ArraySource(
        genotypes,
        phased,
        samples=samples,
        phenotype=phenotype,
        contigs=contigs,
        positions=positions,
        ids=ids,
        ref=ref,
        alt=alt,
    )
    return _write_store(source, [], output, OutputOptions(overwrite=overwrite).overwrite, progress)
