"""Genotype files with the options to read them by, as one stream of variants."""

import hashlib
import json
from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import repeat
from pathlib import Path
from typing import ClassVar

from dscan.fs.streams import open_file
from dscan.genotypes.calls import Genotypes, VariantBatch
from dscan.genotypes.filters import apply_filters, keep_regions
from dscan.genotypes.formats.reading import ReadContext, check_sample_count
from dscan.genotypes.formats.vcf import vcz
from dscan.genotypes.formats.vcf.index import find_index, index_files
from dscan.genotypes.formats.vcf.pitfalls import mask_unknown_alleles, refuse_ref_as_missing
from dscan.genotypes.joining import in_first_files_order, match_samples
from dscan.genotypes.recognition import (
    READERS,
    VCF_FORMATS,
    Fileset,
    check_options,
    options_for,
    recognise,
)
from dscan.machine.cores import core_count
from dscan.machine.resources import available_memory
from dscan.machine.threads import Pool
from dscan.messages.display import size
from dscan.messages.errors import InputError
from dscan.messages.progress import Progress, Reporter, ignore
from dscan.options import ImportOptions, Region, as_list

# For the libraries and the store's buffers.
_BASE_MEMORY = 350_000_000
# For the pieces of input that each thread has in hand.
_THREAD_MEMORY = 50_000_000
# For each sample's names and its calls in the rows at hand.
_SAMPLE_MEMORY = 400
_SIDE_FILE_SUFFIXES = (".log", ".nosex", ".tbi", ".csi", ".bgi", ".sample", ".indv", ".pos")
_HASHED_BYTES = 4 << 20
# These name their samples before any genotype, so a mismatch is found before the long work.
_QUICK_TO_OPEN = {"vcf", "bcf", "vcz", "bed", "pgen", "tped", "bgen", "gen", "hapmap", "traw"}


@dataclass(frozen=True)
class GenotypeFiles:
    """One or more filesets with the same samples, which are imported into one store."""

    filesets: list[Fileset]
    options: ImportOptions
    digest_suffix: ClassVar[bytes] = b""
    """Gives another digest to a subclass that reads the same files differently."""

    @property
    def files(self) -> list[Path]:
        """Return the files of all the filesets."""
        return [file for fileset in self.filesets for file in fileset.files]

    @property
    def all_files(self) -> list[Path]:
        """Return the files with their indexes, which are read only for a region."""
        indexes = [index for fileset in self.filesets for index in index_files(fileset.files[0])]
        return self.files + indexes

    @property
    def names(self) -> list[str]:
        """Return the path of the first file of each fileset."""
        return [str(fileset.files[0]) for fileset in self.filesets]

    @cached_property
    def memory(self) -> int:
        """Return the bytes of memory that the import may use."""
        return self.options.memory or available_memory()

    @property
    def threads(self) -> int:
        """Return the number of threads to import with, as far as the memory allows."""
        fitting = (self.memory - _BASE_MEMORY) // _THREAD_MEMORY
        return max(1, min(self.options.threads or core_count(), fitting))

    @property
    def choices(self) -> dict[str, object]:
        """Return the options that were given and that decide what the store holds."""
        return self.options.choices()

    def digest(self) -> str:
        """Hash the files' content and the options that decide what the store holds."""
        total = hashlib.sha256(json.dumps(self.choices).encode() + self.digest_suffix)
        with Pool(self.threads) as pool:
            for fileset in self.filesets:
                total.update(fileset.format.encode())
                pieces = self._pieces_to_hash(fileset)
                for part in pool.map(lambda piece: hashlib.sha256(piece).digest(), pieces):
                    total.update(part)
        return total.hexdigest()

    @contextmanager
    def open(self, report: Reporter, pool: Pool) -> Iterator[Genotypes]:
        """Open the filesets as one stream of filtered variants, with the first one's samples."""
        notes: Counter[str] = Counter()
        skipped_contigs: dict[str, None] = {}
        paths = [fileset.files[0] for fileset in self.filesets]
        with ExitStack() as stack:
            first = stack.enter_context(self._open_fileset(0, report, pool, notes, skipped_contigs))
            check_sample_count(paths[0], len(first.samples))
            _check_memory(self.options, len(first.samples))
            for number, fileset in enumerate(self.filesets[1:], 1):
                if fileset.format in _QUICK_TO_OPEN:
                    with self._open_fileset(number, ignore, pool, Counter(), {}) as other:
                        match_samples(first, other, (paths[0], paths[number]))

            def read_in_turn() -> Generator[VariantBatch]:
                """Yield the variants of each fileset, and close it before the next is opened."""
                with stack.pop_all():
                    yield from first.variants
                for number, path in enumerate(paths[1:], 1):
                    with self._open_fileset(number, report, pool, notes, skipped_contigs) as other:
                        yield from in_first_files_order(first, other, (paths[0], path), pool, notes)

            name = f"{paths[0]} and the other files" if len(paths) > 1 else str(paths[0])
            with closing(read_in_turn()) as everything:
                variants: Iterator[VariantBatch] = everything
                regions = [Region.parse(text) for text in as_list(self.options.region)]
                if regions:
                    variants = keep_regions(variants, name, regions, skipped_contigs)
                yield replace(
                    first,
                    format=", ".join(dict.fromkeys(fileset.format for fileset in self.filesets)),
                    variants=apply_filters(variants, name, len(first.samples), self.options, notes),
                    notes=notes,
                )

    @contextmanager
    def run_reader(self, fileset: Fileset, context: ReadContext) -> Iterator[Genotypes]:
        """Open a fileset with its format's reader, and apply the checks of vcf/pitfalls.py."""
        with READERS[fileset.format](fileset.files, context) as genotypes:
            variants = genotypes.variants
            samples = len(genotypes.samples)
            if fileset.format in VCF_FORMATS and not self.options.missing_calls:
                variants = refuse_ref_as_missing(variants, fileset.files[0], samples)
            if fileset.format in (*VCF_FORMATS, "pgen"):
                variants = map(mask_unknown_alleles, variants, repeat(samples))
            yield replace(genotypes, variants=variants)

    def _open_fileset(
        self,
        number: int,
        report: Reporter,
        pool: Pool,
        notes: Counter[str],
        skipped_contigs: dict[str, None],
    ) -> AbstractContextManager[Genotypes]:
        """Open the fileset with this number, from 0, and report it as part of the whole import."""
        fileset = self.filesets[number]
        bytes_before = sum(self._sizes[:number])
        total = sum(self._sizes)

        def advance(share: float) -> None:
            """Report the import's progress when this share of the fileset has been read."""
            done = bytes_before + round(share * self._sizes[number])
            report(Progress(stage="import", done=done, total=total))

        if self._could_use_index(fileset) and not find_index(fileset.files[0]):
            notes["files read whole, since their index is stale or damaged"] += 1
        context = ReadContext(
            options=options_for([fileset.format], self.options),
            pool=pool,
            memory=self.memory,
            notes=notes,
            advance=advance,
            default_contig=str(number + 1),
            skipped_contigs=skipped_contigs,
        )
        return self.run_reader(fileset, context)

    @cached_property
    def _sizes(self) -> list[int]:
        """Return the size of each fileset, in bytes."""
        return [
            sum(file.stat().st_size for file in self._used_files(fileset))
            for fileset in self.filesets
        ]

    def _used_files(self, fileset: Fileset) -> list[Path]:
        """Return a fileset's files or, for a VCF Zarr folder, the files in it that are read."""
        is_folder = fileset.files[0].is_dir()
        return vcz.used_files(fileset.files[0], self.options) if is_folder else fileset.files

    def _could_use_index(self, fileset: Fileset) -> bool:
        """Tell whether a region is asked of a VCF or BCF that has an index file beside it."""
        is_indexed = fileset.format in ("vcf", "bcf") and index_files(fileset.files[0])
        return bool(self.options.region and is_indexed)

    def _pieces_to_hash(self, fileset: Fileset) -> Iterator[bytes]:
        """Yield the bytes that stand for a fileset in the digest."""
        files = self._used_files(fileset)
        index = find_index(files[0]) if self._could_use_index(fileset) else None
        if index:
            # Hashing the file would read all that the index is there to spare.
            status = files[0].stat()
            yield f"{status.st_size} {status.st_mtime_ns}".encode()
            files = [index.path]
        for path in files:
            # Zarr leaves out empty chunks, so a chunk's name is part of the content.
            yield bytes(path.relative_to(fileset.files[0])) if fileset.files[0].is_dir() else b""
            with open_file(path) as file:
                while piece := file.read(_HASHED_BYTES):
                    yield piece


def _check_memory(options: ImportOptions, samples: int) -> None:
    """Refuse a --memory that is too small to import this many samples."""
    needed = _BASE_MEMORY + max(_THREAD_MEMORY, _SAMPLE_MEMORY * samples)
    if options.memory and options.memory < needed:
        megabytes = -(-needed // 10**6)
        raise InputError(f"This import needs {size(needed)}. Give --memory {megabytes}MB or more.")


def find_source(
    paths: Sequence[Path], options: ImportOptions, is_alone: bool = True
) -> GenotypeFiles:
    """Recognise the genotype files at `paths`, and check that the options apply to them.

    Unless they are the job's only input (`is_alone`), options for other formats are dropped and not
    refused, since those may be meant for another input.
    """
    if not paths:
        raise InputError("There is nothing to import. Give at least one genotype file.")
    _check_memory(options, 0)
    # A pattern such as study.* names one fileset several times, and what lies beside it.
    paths = [path for path in paths if path.suffix not in _SIDE_FILE_SUFFIXES] or paths
    recognised = (recognise(path, options) for path in paths)
    filesets = list({fileset.files[0].resolve(): fileset for fileset in recognised}.values())
    if not is_alone:
        options = options_for([fileset.format for fileset in filesets], options)
    check_options(filesets, options)
    return GenotypeFiles(filesets, options)
