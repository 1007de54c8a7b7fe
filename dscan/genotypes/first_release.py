"""Reads genotype files as dscan's first release did, for the results that it wrote (format 1).

`refine` knows a result's genotypes by their fingerprint. If their store is gone, it imports the
files again, and the calls must come out the same. Later releases read some files differently:

- They detect the missing allele of a .ped, and refuse a table whose coding is in doubt and a VCF
  that seems to write REF as missing. `FirstReleaseFiles.find` sets the options that turn this off.
- They call a .pgen from its dosages, and read gaps and IUPAC codes in a VCF or .pgen as missing.
  `FirstReleaseFiles.run_reader` does neither.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Self

from dscan.genotypes.calls import Genotypes
from dscan.genotypes.formats.plink import pgen
from dscan.genotypes.formats.reading import ReadContext
from dscan.genotypes.recognition import READERS, Fileset
from dscan.genotypes.source import GenotypeFiles, find_source
from dscan.options import ImportOptions


class FirstReleaseFiles(GenotypeFiles):
    """Genotype files that give the store which the first release made of them."""

    digest_suffix = b"format 1"

    @classmethod
    def find(cls, paths: list[Path], options: ImportOptions) -> Self:
        """Recognise the files at `paths`, and set the options to the first release's rules."""
        options = replace(options, missing_allele="0", missing_calls="missing", coding="0/1/2")
        source = find_source(paths, options, is_alone=False)
        return cls(source.filesets, source.options)

    @contextmanager
    def run_reader(self, fileset: Fileset, context: ReadContext) -> Iterator[Genotypes]:
        """Open a fileset, and take its calls as the file stores them."""
        readers = READERS | {"pgen": partial(pgen.read, use_dosages=False)}
        with readers[fileset.format](fileset.files, context) as genotypes:
            yield genotypes
