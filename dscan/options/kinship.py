"""The option that names a relationship matrix, and the files that such a name stands for."""

import os
from typing import Any

from dscan.options.kinds import PATH, Kind

KINSHIP_WORDS = ("auto", "always", "none")
"""The values of the option that are not paths."""

_MATRIX_SUFFIXES = {
    ".grm.id": (".grm.bin", ".grm.gz", ".grm.zst", ".grm"),
    ".rel.id": (".rel.bin", ".rel.gz", ".rel.zst", ".rel"),
}
"""For each kind of file of IDs, the matrices whose samples it may name."""


def possible_filesets(name: str) -> list[tuple[str, str]]:
    """List each (matrix, file of IDs) that a prefix, or one such file's name, may stand for."""
    # The counts beside GCTA's matrix are not read.
    if name.endswith(".grm.N.bin"):
        name = name.removesuffix(".N.bin") + ".bin"
    filesets = []
    for ids, matrices in _MATRIX_SUFFIXES.items():
        for matrix in matrices:
            for named in (matrix, ids):
                if name.endswith(named):
                    prefix = name.removesuffix(named)
                    filesets.append((prefix + matrix, prefix + ids))
    if any(os.path.isfile(matrix) for matrix, _ in filesets):
        return filesets
    # A prefix may itself end like a file, as in study.grm.grm.bin.
    return filesets + [
        (name + matrix, name + ids)
        for ids, matrices in _MATRIX_SUFFIXES.items()
        for matrix in matrices
    ]


def kinship_files(prefix: str) -> list[str]:
    """List the existing files that would be read for a prefix, or for the name of one of them."""
    filesets = [fileset for fileset in possible_filesets(prefix) if os.path.isfile(fileset[0])]
    return list(dict.fromkeys(filter(os.path.isfile, sum(filesets, ()))))


def _possible_matrices(value: Any) -> list[str]:
    """List the matrices, existing or not, that a value of the option could stand for."""
    if not isinstance(value, str) or value in KINSHIP_WORDS:
        return []
    return [matrix for matrix, _ in possible_filesets(value)]


def _normalise_kinship(value: Any) -> Any:
    """Return one of the words as it is, and anything else as an absolute path if it is one."""
    return value if isinstance(value, str) and value in KINSHIP_WORDS else PATH.normalise(value)


KINSHIP = Kind(
    str,
    "auto|always|none|PREFIX",
    "auto, always, none, or the prefix of a relationship matrix",
    _normalise_kinship,
    files_of_prefix=_possible_matrices,
)
