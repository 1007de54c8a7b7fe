"""Counting joint genotypes for all pairs of a tile, and screening them in the same pass."""

from dscan.kernels.contract import Block, Candidates, Kernel, Operand, Pairing, Screen
from dscan.kernels.cpu import CpuKernel

__all__ = [
    "Block",
    "Candidates",
    "CpuKernel",
    "Kernel",
    "Operand",
    "Pairing",
    "Screen",
    "choose_kernel",
]


def choose_kernel(screen: str, gpu: bool) -> tuple[Kernel, list[str]]:
    """The best kernel for this process's GPU or its processor, and warnings about any others."""
    if not gpu:
        return CpuKernel(), []
    from dscan.kernels.cuda.check import best_kernel

    return best_kernel(screen)
