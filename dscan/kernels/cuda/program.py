"""The CUDA sources, as the compiler gets them. It needs neither CuPy nor a GPU."""

import hashlib
import re
from functools import cache
from pathlib import Path
from typing import NamedTuple

from dscan.kernels.cuda.engines import ENGINES, Form

_HERE = Path(__file__).parent
_ROOT = _HERE.parents[2]


class Program(NamedTuple):
    """A CUDA source with its headers inlined, and how to compile it."""

    source: str
    extra_options: tuple[str, ...] = ()
    suffix: str = ""
    """Added to the architecture, as in sm_90a."""

    @property
    def options(self) -> tuple[str, ...]:
        """Return all of the compiler's options but the architecture."""
        return ("--std=c++17", "--ftz=true", *self.extra_options)


@cache
def packing_program() -> Program:
    """Return the program of pack.cu, which makes operands."""
    return Program(with_includes(_HERE / "pack.cu"))


@cache
def scan_program(name: str, form: Form) -> Program:
    """Return the program of an engine in one form."""
    engine = ENGINES[name]
    numbers = {"MISSING": form.missing} | engine.defines(form)
    defines = f"#define DSCAN_SCREEN {form.screen}\n"
    defines += "".join(f"#define DSCAN_{key} {value:d}\n" for key, value in numbers.items())
    return Program(defines + with_includes(_HERE / engine.file), engine.options, engine.suffix)


def with_includes(path: Path) -> str:
    """Return a source file's text with its headers inlined, so that it alone keys the cache."""
    seen: set[Path] = set()

    def inlined(file: Path) -> str:
        """Return a file's text with its includes inlined, or nothing if it has come before."""
        if file in seen:
            return ""
        seen.add(file)
        text = file.read_text().replace("#pragma once\n", "")
        return re.sub(r'#include "(.*)"', lambda match: inlined(_ROOT / match[1]), text)

    return inlined(path)


@cache
def source_digest() -> str:
    """Hash all that decides what a card computes: the kernels, and the code that launches them."""
    patterns = ("*.h", "*.py", "cuda/*.cu", "cuda/*.cuh", "cuda/*.py")
    files = sorted(file for pattern in patterns for file in _HERE.parent.glob(pattern))
    return hashlib.sha256(b"\0".join(file.read_bytes() for file in files)).hexdigest()
