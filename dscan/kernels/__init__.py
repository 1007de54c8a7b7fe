"""Counting joint genotypes for all pairs of a tile, and screening them in the same pass."""

from dscan.kernels.contract import Calls, CandidateBatch, Kernel, Operand, Pairing, Screen, Workload
from dscan.kernels.cpu import CpuKernel
from dscan.kernels.packing import GenotypePacking, HaplotypePacking, Packing
from dscan.kernels.rounding import RoundedTrait
