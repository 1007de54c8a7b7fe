"""Genotype files with the options to read them by, as one stream of variants."""

import hashlib
import json
from collections import Counter
from collections.abc import Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import repeat
from pathlib import Path

from dask.system import CPU_COUNT

from dscan.fs.streams import open_file
from dscan.genotypes.calls import Genotypes, Variants
from dscan.genotypes.filters import filtered, in_regions
from dscan.genotypes.formats.reading import Reading, check_sample_count
from dscan.genotypes.formats.vcf import vcz
from dscan.genotypes.formats.vcf.index import find_index, index_files
from dscan.genotypes.formats.vcf.pitfalls import refusing_merged, without_unknown_alleles
from dscan.genotypes.joining import matched, same_samples
from dscan.genotypes.recognition import (
    READERS,
    VCF_FORMATS,
    Input,
    check_options,
    options_for,
    recognise,
)
from dscan.machine.resources import available_memory
from dscan.machine.threads import Pool
from dscan.messages.display import size
from dscan.messages.errors import InputError
from dscan.messages.progress import Progress, Reporter, ignore
from dscan.options import ImportOptions, Region, as_list

# The libraries and the store's buffers; and the pieces that each thread has in hand.
_BASE_MEMORY, _THREAD_MEMORY = 350_000_000, 50_000_000
# For each sample's names and its calls in the rows at hand.
_SAMPLE_MEMORY = 400
_BESIDE = (".log", ".nosex", ".tbi", ".csi", ".bgi", ".sample", ".indv", ".pos")
_HASHED_BYTES = 4 << 20
# These name their samples before any genotype, so a mismatch is found before the long work.
_QUICK_TO_OPEN = {"vcf", "bcf", "vcz", "bed", "pgen", "tped", "bgen", "gen", "hapmap", "traw"}


@dataclass(frozen=True)
class Source:
    inputs: list[Input]
    options: ImportOptions
    is_format_1: bool = False
    """Whether to read the calls as the release that wrote results of format 1 did."""

    @property
    def files(self) -> list[Path]:
        return [file for input in self.inputs for file in input.files]

    @property
    def all_files(self) -> list[Path]:
        """Return the files with their indexes, which are read only for a region."""
        return self.files + [index for one in self.inputs for index in index_files(one.files[0])]

    @property
    def names(self) -> list[str]:
        """One file of each input."""
        return [str(input.files[0]) for input in self.inputs]

    @cached_property
    def memory(self) -> int:
        return self.options.memory or available_memory()

    @property
    def threads(self) -> int:
        fitting = (self.memory - _BASE_MEMORY) // _THREAD_MEMORY
        return max(1, min(self.options.threads or CPU_COUNT, fitting))

    @property
    def choices(self) -> dict[str, object]:
        return self.options.choices()

    def digest(self) -> str:
        """Changes whenever the files do, or an option that decides what the store holds."""
        total = hashlib.sha256(json.dumps(self.choices).encode())
        total.update(b"format 1" if self.is_format_1 else b"")
        with Pool(self.threads) as pool:
            for input in self.inputs:
                total.update(input.format.encode())
                for part in pool.map(lambda raw: hashlib.sha256(raw).digest(), self._bytes(input)):
                    total.update(part)
        return total.hexdigest()

    @contextmanager
    def open(self, report: Reporter, pool: Pool) -> Iterator[Genotypes]:
        notes: Counter[str] = Counter()
        passed: dict[str, None] = {}
        paths = [input.files[0] for input in self.inputs]
        with ExitStack() as stack:
            first = stack.enter_context(self._read(0, report, pool, notes, passed))
            check_sample_count(paths[0], len(first.samples))
            _check_memory(self.options, len(first.samples))
            for place, input in enumerate(self.inputs):
                if place and input.format in _QUICK_TO_OPEN:
                    with self._read(place, ignore, pool, Counter(), {}) as other:
                        same_samples(first, other, (paths[0], paths[place]))

            def joined() -> Generator[Variants]:
                with stack.pop_all():
                    yield from first.variants
                for place in range(1, len(paths)):
                    with self._read(place, report, pool, notes, passed) as other:
                        yield from matched(first, other, (paths[0], paths[place]), pool, notes)

            name = str(paths[0]) + " and the other files" * (len(paths) > 1)
            with closing(joined()) as everything:
                variants: Iterator[Variants] = everything
                if regions := [*map(Region.parse, as_list(self.options.region))]:
                    variants = in_regions(variants, name, regions, passed)
                yield replace(
                    first,
                    format=", ".join(dict.fromkeys(input.format for input in self.inputs)),
                    variants=filtered(variants, name, len(first.samples), self.options, notes),
                    notes=notes,
                )

    @cached_property
    def _sizes(self) -> list[int]:
        return [sum(file.stat().st_size for file in self._files(input)) for input in self.inputs]

    @contextmanager
    def _read(
        self, place: int, report: Reporter, pool: Pool, notes: Counter[str], passed: dict[str, None]
    ) -> Iterator[Genotypes]:
        input = self.inputs[place]
        before, own, total = sum(self._sizes[:place]), self._sizes[place], sum(self._sizes)
        if self._could_use_index(input) and not find_index(input.files[0]):
            notes["files read whole, since their index is stale or damaged"] += 1
        reading = Reading(
            options=options_for([input.format], self.options),
            pool=pool,
            memory=self.memory,
            notes=notes,
            advance=lambda share: report(
                Progress(stage="import", done=before + round(share * own), total=total)
            ),
            contig=str(place + 1),
            contigs_passed=passed,
            is_format_1=self.is_format_1,
        )
        with READERS[input.format](input.files, reading) as genotypes:
            variants = genotypes.variants
            if input.format in VCF_FORMATS and not self.options.missing_calls:
                variants = refusing_merged(variants, input.files[0], len(genotypes.samples))
            if input.format in (*VCF_FORMATS, "pgen") and not self.is_format_1:
                variants = map(without_unknown_alleles, variants, repeat(len(genotypes.samples)))
            yield replace(genotypes, variants=variants)

    def _files(self, input: Input) -> list[Path]:
        is_folder = input.files[0].is_dir()
        return vcz.used_files(input.files[0], self.options) if is_folder else input.files

    def _could_use_index(self, input: Input) -> bool:
        is_indexed = input.format in ("vcf", "bcf") and index_files(input.files[0])
        return bool(self.options.region and is_indexed)

    def _bytes(self, input: Input) -> Iterator[bytes]:
        """What stands for an input in the digest."""
        files = self._files(input)
        if self._could_use_index(input) and (index := find_index(files[0])):
            # Hashing the file would read all that the index is there to spare.
            status, files = files[0].stat(), [index.path]
            yield f"{status.st_size} {status.st_mtime_ns}".encode()
        for path in files:
            # Zarr leaves out empty chunks, so a chunk's name is part of the content.
            yield bytes(path.relative_to(input.files[0])) if input.files[0].is_dir() else b""
            with open_file(path) as file:
                while piece := file.read(_HASHED_BYTES):
                    yield piece


def _check_memory(options: ImportOptions, samples: int) -> None:
    needed = _BASE_MEMORY + max(_THREAD_MEMORY, _SAMPLE_MEMORY * samples)
    if options.memory and options.memory < needed:
        megabytes = -(-needed // 10**6)
        raise InputError(f"This import needs {size(needed)}. Give --memory {megabytes}MB or more.")


def find_source(paths: Sequence[Path], options: ImportOptions, is_alone: bool = True) -> Source:
    """Unless it `is_alone` in a scan, an option for other formats may be another input's."""
    if not paths:
        raise InputError("There is nothing to import. Give at least one genotype file.")
    _check_memory(options, 0)
    # A pattern such as study.* names one fileset several times, and what lies beside it.
    paths = [path for path in paths if path.suffix not in _BESIDE] or paths
    found = (recognise(path, options) for path in paths)
    inputs = {input.files[0].resolve(): input for input in found}
    if not is_alone:
        options = options_for([input.format for input in inputs.values()], options)
    check_options(list(inputs.values()), options)
    return Source(list(inputs.values()), options)
