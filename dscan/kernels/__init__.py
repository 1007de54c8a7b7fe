"""Counting joint genotypes for all pairs of a tile, and screening them in the same pass."""

from dscan.kernels.contract import Block, Candidates, Kernel, Operand, Screen
from dscan.kernels.cpu import CpuKernel

__all__ = ["Block", "Candidates", "Kernel", "Operand", "Screen", "local_kernel"]


def local_kernel() -> Kernel:
    """The best kernel for the process that calls this."""
    return CpuKernel()
