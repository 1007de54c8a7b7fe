"""Readers of genotype files, which all yield the same bit planes, and of side files."""

from dscan.formats.source import Source, find_source

__all__ = ["Source", "find_source"]
