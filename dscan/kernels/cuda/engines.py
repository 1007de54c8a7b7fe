"""The ways in which a GPU can count, as one table. It needs neither CuPy nor a GPU."""

from collections.abc import Callable
from typing import NamedTuple

from dscan.kernels.contract import SCREEN_SHAPES

ALIGNMENT = 128
"""Operands are padded to a multiple of so many variants. Every patch size divides it."""
RUN = 16
"""The variants that share a Run of bounds.h. It divides every patch size."""


class Form(NamedTuple):
    """What an engine's source is compiled for."""

    screen: str
    missing: bool
    wide: bool = False
    """Whether there are more samples than the engine's `narrow` form takes."""


class Launch(NamedTuple):
    """The shape of an engine's thread blocks."""

    a: int
    b: int
    """The variants that a thread block pairs."""
    threads: int
    shared: int = 0
    """Bytes of dynamic shared memory."""
    arguments: tuple[int, ...] = ()
    """The engine's further arguments, after those that every engine takes."""


class Engine(NamedTuple):
    """A CUDA source with a `scan` kernel, and how to compile and launch it."""

    file: str
    capabilities: range
    """The compute capabilities that can run it; 80 is sm_80."""
    screens: tuple[str, ...]
    defines: Callable[[Form], dict[str, int]]
    launch: Callable[[Form, int], Launch]
    """Takes the form, and the number of steps of 256 samples."""
    narrow: int | None = None
    """The most samples that it takes without being compiled as `wide`, if there is a limit."""
    options: tuple[str, ...] = ()
    suffix: str = ""
    """Added to the architecture, as in sm_90a, if it needs instructions that later cards lack."""

    def form(self, screen: str, missing: bool, samples: int) -> Form:
        """Return the form in which the engine scans so many samples."""
        return Form(screen, missing, self.narrow is not None and samples > self.narrow)

    def forms(self, screen: str) -> list[Form]:
        """List every form in which the engine may be compiled for a screen."""
        widths = (False,) if self.narrow is None else (False, True)
        return [Form(screen, missing, wide) for missing in (False, True) for wide in widths]


# By the most counts that a pair has: a patch's two sides, and its warps along the first. Each is
# the largest that keeps a thread to 144 counts in registers.
_PATCHES = {1: (128, 128, 2), 4: (64, 128, 2), 9: (64, 64, 2), 18: (64, 32, 4)}


def _patch(form: Form) -> tuple[int, int, int]:
    """Return the entry of `_PATCHES` for the counts that a pair has in this form."""
    groups, levels = SCREEN_SHAPES[form.screen]
    counts = groups * (levels - 1 + form.missing) ** 2
    return next(patch for most, patch in _PATCHES.items() if counts <= most)


def _warp_engine(least_capability: int, tensor: bool) -> Engine:
    """Describe an engine of warps.cu, which counts on `tensor` cores or else with __popc."""

    def defines(form: Form) -> dict[str, int]:
        """Return the macros with which warps.cu is compiled for a form."""
        a, b, warps_a = _patch(form)
        return {"TENSOR": tensor, "PATCH_A": a, "PATCH_B": b, "WARPS_A": warps_a, "RUN": RUN}

    def launch(form: Form, _: int) -> Launch:
        """Return the launch shape of a form: one patch to a thread block."""
        a, b, _ = _patch(form)
        return Launch(a, b, threads=256)

    return Engine("warps.cu", range(least_capability, 10_000), (*SCREEN_SHAPES,), defines, launch)


MOST_SHARED = 227 << 10
"""The dynamic shared memory that a thread block can have on Hopper."""
_HEADER_BYTES = 640
_MOST_SLOTS = 32
_MOST_PATCHES = 64
# With fewer slots than this beside all of side a, the copies would not keep ahead of the counting.
_FEWEST_SLOTS = 6
# About 0.2 ms: long beside a thread block's start, and short enough to share out evenly.
_STEPS_IN_A_STRIP = 1280


def _wgmma_launch(form: Form, steps: int) -> Launch:
    """Divide shared memory into wgmma.cu's ring of slots, and choose the length of its strips."""
    planes = 3 if form.missing else 2
    patch_a = 64
    patch_b = 64 if form.missing else 128
    a_bytes = 32 * planes * patch_a
    b_bytes = 32 * planes * patch_b
    fixed = _HEADER_BYTES
    if form.wide:
        fixed += 4 * planes**2 * patch_a * patch_b
    beside_a = (MOST_SHARED - fixed - steps * a_bytes) // b_bytes
    holds_a = beside_a >= _FEWEST_SLOTS
    fitting = beside_a if holds_a else (MOST_SHARED - fixed) // (a_bytes + b_bytes)
    slots = min(_MOST_SLOTS, steps, fitting)
    shared = fixed + slots * b_bytes + (steps if holds_a else slots) * a_bytes
    # A wide scan hardly ever screens, and needs its few slots for the copies.
    lead = 0 if form.wide else min(slots // 2, slots - 2)
    patches = min(_MOST_PATCHES, 1 << (max(1, _STEPS_IN_A_STRIP // steps).bit_length() - 1))
    return Launch(patch_a, patches * patch_b, 384, shared, (patches, slots, holds_a, lead))


ENGINES = {
    # Blackwell has no such instruction.
    "wgmma": Engine(
        "wgmma.cu",
        range(90, 91),
        ("chi8_paper", "chi8_proportional", "boost", "odds_ratio", "correlation"),
        lambda form: {"WIDE": form.wide},
        _wgmma_launch,
        narrow=65_535,
        # These are within two roundings, which the screens' margins allow for, and never branch.
        options=("--prec-div=false", "--prec-sqrt=false"),
        suffix="a",
    ),
    "tensor": _warp_engine(80, tensor=True),
    "popc": _warp_engine(0, tensor=False),
}


def engines_for(capability: int, screen: str) -> list[str]:
    """Name the engines that a card of this compute capability can run with a screen."""
    return [
        name
        for name, engine in ENGINES.items()
        if capability in engine.capabilities and screen in engine.screens
    ]
