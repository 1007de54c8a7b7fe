"""Readers of genotype files, which all yield the same bit planes, and of side files."""

import hashlib
from collections.abc import Callable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from pathlib import Path

from dscan.calls import Genotypes
from dscan.errors import InputError
from dscan.formats import bed, vcf
from dscan.formats.streams import open_file
from dscan.progress import Reporter

Reader = Callable[[list[Path], Reporter], AbstractContextManager[Genotypes]]

# Each format's test, which gives the files to read if a path is in that format, and its reader.
_FORMATS: list[tuple[Callable[[Path], list[Path] | None], Reader]] = [
    (vcf.recognise, vcf.read),
    (bed.recognise, bed.read),
]


@dataclass(frozen=True)
class Source:
    """Genotype files in a known format."""

    files: list[Path]
    reader: Reader

    def open(self, report: Reporter) -> AbstractContextManager[Genotypes]:
        return self.reader(self.files, report)

    def digest(self) -> str:
        """Changes whenever the files do. It costs far less than importing them."""
        total = hashlib.sha256()
        for path in self.files:
            with open_file(path) as file:
                total.update(hashlib.file_digest(file, "sha256").digest())
        return total.hexdigest()


def find_source(path: Path) -> Source:
    for recognise, reader in _FORMATS:
        if files := recognise(path):
            return Source(files, reader)
    if not path.exists():
        raise InputError(f"{path} does not exist. Give a VCF, a PLINK .bed or a dscan store.")
    if not path.is_file():
        raise InputError(
            f"{path} is a folder or a pipe. Give a VCF or a PLINK .bed that is an ordinary file."
        )
    if path.stat().st_size == 0:
        raise InputError(f"{path} is empty. Copy or create it again.")
    raise InputError(
        f"{path} is neither a VCF nor part of a PLINK bed fileset. "
        "Convert it first, with `bcftools view -Oz` or `plink2 --make-bed`."
    )
