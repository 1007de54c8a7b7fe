"""The CUDA source for each way of scanning. It needs neither CuPy nor a GPU."""

import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

from dscan.kernels.contract import SCREEN_SHAPES

THREADS = 256
ALIGNMENT = 128
"""Every patch size divides it."""
RUN = 16
"""The variants that share a Run of bounds.h. It divides every patch size."""

OPTIONS = ("--std=c++17",)

_ROOT = Path(__file__).parents[3]


class Patch(NamedTuple):
    """The variants that a thread block pairs, and its warps along the first side."""

    a: int
    b: int
    warps_a: int


# By the most counts that a pair has. The largest that keeps a thread to 144 counts in registers.
_PATCHES = {1: Patch(128, 128, 2), 4: Patch(64, 128, 2), 9: Patch(64, 64, 2), 18: Patch(64, 32, 4)}


class Program(NamedTuple):
    engine: str
    screen: str
    missing: bool

    @property
    def patch(self) -> Patch:
        groups, levels = SCREEN_SHAPES[self.screen]
        counts = groups * (levels - 1 + self.missing) ** 2
        return next(patch for most, patch in _PATCHES.items() if counts <= most)

    @property
    def source(self) -> str:
        return _source(self)


@cache
def _source(program: Program) -> str:
    settings = {
        "SCREEN": program.screen,
        "TENSOR": int(program.engine == "tensor"),
        "MISSING": int(program.missing),
        "PATCH_A": program.patch.a,
        "PATCH_B": program.patch.b,
        "RUN": RUN,
        "WARPS_A": program.patch.warps_a,
    }
    defines = "".join(f"#define DSCAN_{name} {value}\n" for name, value in settings.items())
    return defines + with_includes(Path(__file__).with_name("scan.cu"))


def with_includes(path: Path) -> str:
    """One text, since CuPy's cache of compiled code would not notice a changed header."""
    seen: set[Path] = set()

    def text_of(file: Path) -> str:
        if file in seen:
            return ""
        seen.add(file)
        text = file.read_text().replace("#pragma once\n", "")
        return re.sub(r'#include "(.*)"', lambda found: text_of(_ROOT / found[1]), text)

    return text_of(path)
