"""Compiles CUDA source for the emulation, and launches its kernels.

The stand-in for CuPy loads this file by its path, so it imports nothing of the project.
"""

import ctypes
import fcntl
import functools
import hashlib
import os
import re
import subprocess
from pathlib import Path

import numpy as np

HERE = Path(__file__).parent

_FLAGS = ["-std=c++17", "-O2", "-fPIC", "-march=native", "-fno-strict-aliasing", f"-I{HERE}"]
# Each library has a GPU of its own, even when several are loaded.
_FLAGS += ["-fvisibility=hidden", "-fno-gnu-unique", "-fno-semantic-interposition"]
# The sanitizer cannot follow fibers from stack to stack; UBSan checks those arrays.
_SANITIZE = ["-fsanitize=address,bounds,alignment", "-fno-sanitize-recover=all"]
_SANITIZE += ["--param=asan-stack=0"]

_STRING = r'"(?:[^"\\\n]|\\.)*"'
_ASM = re.compile(rf"{_STRING}|\b(?P<asm>asm|__asm__)\s*(?:volatile|__volatile__)?\s*\(")
_DYNAMIC_SHARED = re.compile(
    r"extern\s+(?:__align__\s*\(.*?\)\s*)?__shared__\s+(?:__align__\s*\(.*?\)\s*)?"
    r"([\w\s:]+?)\s+(\w+)\s*\[\s*\]\s*;"
)
_KERNEL = re.compile(r'extern\s*"C"\s*__global__\b')
_BYTES = {"P": 8, "i": 4, "I": 4, "q": 8, "d": 8}


class CompileError(Exception):
    pass


def build(source: str, architecture: str, cache: Path, sanitize: bool = False) -> Path:
    """Return a shared library with the kernels of `source`, compiled once for all processes."""
    if not re.fullmatch(r"\d+a?", architecture):
        raise CompileError(f"sm_{architecture} is not an architecture")
    macros = ["-D__CUDACC__", f"-D__CUDA_ARCH__={architecture.rstrip('a')}0"]
    if architecture.endswith("a"):
        macros.append(f"-D__CUDA_ARCH_FEAT_SM{architecture[:-1]}_ALL")

    def make_runtime(target):
        # As one unit, so that the parts are inlined into each other.
        text = "".join(f'#include "{path.name}"\n' for path in sorted(HERE.glob("*.cpp")))
        _compile("-c", "-xc++", "-", "-o", target, text=text)

    def make_library(target):
        translated = target.with_suffix(".cpp")
        translated.write_text(_translate(_compile(*macros, "-E", "-P", "-xc++", "-", text=source)))
        # Accumulators are known by their place in the stack, so each keeps its own.
        flags = [
            "-shared",
            "-Wl,-Bsymbolic",
            "-fstack-reuse=none",
            *(_SANITIZE if sanitize else []),
        ]
        runtime = cached(cache, ".o", [], make_runtime)
        _compile(*macros, *flags, translated, runtime, "-o", target)

    return cached(cache, ".so", [source, architecture, bool(sanitize)], make_library)


class Kernel:
    """`parameters` has NumPy's letter for each, and P for a pointer."""

    def __init__(self, library_path, name):
        library = ctypes.CDLL(str(library_path))
        parameters = library[f"parameters_of_{name}"]
        parameters.restype = ctypes.c_char_p
        self.parameters = parameters().decode()
        self._launch = library[f"launch_of_{name}"]
        self._launch.argtypes = [*[ctypes.c_uint] * 6, ctypes.c_void_p]

    def launch(
        self,
        grid: tuple,
        threads: int,
        shared_bytes: int,
        values: list[np.ndarray],
        faults: int = 0,
    ) -> int:
        """Run the kernel, and return how many thread blocks went on to do real work.

        Those passed a second __syncthreads or issued a wgmma. `faults` has a bit for each Fault of
        cuda.h.
        """
        if [value.nbytes for value in values] != [_BYTES.get(kind) for kind in self.parameters]:
            raise TypeError(f"the values do not fit the parameters {self.parameters}")
        pointers = (ctypes.c_void_p * len(values))(*(value.ctypes.data for value in values))
        return self._launch(*(*grid, 1, 1)[:3], threads, shared_bytes, faults, pointers)


@functools.cache
def _emulation_digest():
    """Hash the emulation's sources, so that a change to them compiles everything again."""
    files = sorted([*HERE.glob("*.h"), *HERE.glob("*.cpp"), Path(__file__)])
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()


def cached(cache, suffix, key, make):
    """Return the file that `make` writes for `key`. Only one of several processes makes it."""
    name = hashlib.sha256(repr([_emulation_digest(), key]).encode()).hexdigest()[:20]
    target = Path(cache, name + suffix)
    if not target.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
        with open(f"{target}.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            if not target.exists():
                draft = target.with_suffix(".new")
                make(draft)
                draft.replace(target)
    return target


def _compile(*arguments, text=""):
    environment = {name: value for name, value in os.environ.items() if name != "LD_PRELOAD"}
    command = ["g++", *_FLAGS, *arguments]
    done = subprocess.run(command, input=text, capture_output=True, text=True, env=environment)
    if done.returncode:
        raise CompileError(done.stderr)
    return done.stdout


def _translate(text):
    """Turn preprocessed CUDA into C++."""
    pieces = ['#include "ptx.h"\n']
    done = 0
    for found in _ASM.finditer(text):
        if found["asm"]:
            sections, end = _split(text, found.end(), ":")
            pieces += [text[done : found.start()], _as_calls(*sections[:3])]
            done = end
    text = "".join([*pieces, text[done:]])
    text = _DYNAMIC_SHARED.sub(
        r"static \1* const \2 = reinterpret_cast<\1*>(emulation::dynamic_shared());", text
    )
    names = dict.fromkeys(_kernel_name(text, found.end()) for found in _KERNEL.finditer(text))
    return text + "".join(f"\nEXPORT_KERNEL({name})" for name in names) + "\n"


def _kernel_name(text, start):
    """Return the name of the kernel whose declaration goes on at `start`."""
    found = re.compile(r"(\w+)\s*\(").search(text, start)
    if found[1] == "__launch_bounds__":
        return _kernel_name(text, _split(text, found.end(), ",")[1])
    return found[1]


def _split(text, start, separator):
    """Split text from `start` to its closing parenthesis. Return the parts, and where it ends."""
    parts = []
    depth = 0
    for found in re.compile(rf"{_STRING}|[(){separator}]").finditer(text, start):
        depth += (found[0] == "(") - (found[0] == ")")
        if depth < 0 or (depth == 0 and found[0] == separator):
            parts.append(text[start : found.start()])
            start = found.end()
        if depth < 0:
            return parts, start
    raise CompileError(f"a parenthesis is not closed before: {text[start : start + 80]}")


def _as_calls(template, outputs="", inputs=""):
    """Turn an asm statement into calls of the functions in ptx.h."""
    operands = []
    for operand in filter(str.strip, _split(f"{outputs},{inputs})", 0, ",")[0]):
        _, constraint, value = (part.strip() for part in operand.split('"', 2))
        if constraint == "n":
            value = f"std::integral_constant<long long, {value}>::value"
        operands.append((constraint, value))
    text = "".join(string[1:-1] for string in re.findall(_STRING, template))
    *instructions, rest = re.sub(r"\\[nt]", " ", text).split(";")
    if rest.strip("} "):
        raise CompileError(f"no semicolon after the instruction {rest}")
    calls = [_as_call(instruction.strip("{} "), operands) for instruction in instructions]
    return f"do {{ {' '.join(calls)} }} while (0)"


def _as_call(instruction, operands):
    """Turn one PTX instruction into a call of its function in ptx.h."""
    if declared := re.fullmatch(r"\.reg\s+\.pred\s+(\w+)", instruction):
        return f"bool ptx_register_{declared[1]};"

    def operand(word):
        if not word[1:].isdigit() or int(word[1:]) >= len(operands):
            raise CompileError(f"no operand {word} in {instruction}")
        return operands[int(word[1:])]

    def value(found):
        word = found[0]
        if word[0] == "%":
            return operand(word)[1]
        if word == "_":
            return "emulation::Sink{}"
        return word if word[0].isdigit() else f"ptx_register_{word}"

    opcode, _, places = instruction.partition(" ")
    name = re.sub(r"\.|::", "_", opcode.replace("shared::cta", "shared"))
    # A vector's registers become separate arguments, except for wgmma's, which are many.
    opening = closing = ""
    if shape := re.fullmatch(r"(wgmma_.*_m64n)(\d+)(k.*)", name):
        name = f"{shape[1]}N{shape[3]}<{shape[2]}>"
        opening = "emulation::registers("
        closing = ")"
        if any(operand(word)[0] != "+r" for word in re.findall(r"%\d+", places.split("}")[0])):
            raise CompileError(f'the accumulators of {opcode} must be "+r"')
    marks = {"{": opening, "}": closing, "[": "", "]": ""}
    arguments = re.sub(
        r"%?\w+|[][{}]",
        lambda found: marks[found[0]] if found[0] in marks else value(found),
        places,
    )
    return f"ptx_{name}({arguments});"
