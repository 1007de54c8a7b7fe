from tests.genotypes.conftest import command_output, load

__all__ = ["command_output", "load"]
