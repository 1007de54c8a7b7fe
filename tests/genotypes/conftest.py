import itertools

import pytest
from click.testing import CliRunner

import dscan
from dscan.cli.commands import app


@pytest.fixture
def load(tmp_path):
    """Return a function that imports paths, or the text of a file, into a new store."""
    numbers = itertools.count()

    def load(input, **options):
        """Import `input`, and check that a refusal leaves no store behind."""
        number = next(numbers)
        if isinstance(input, str | bytes):
            content = input.encode() if isinstance(input, str) else input
            input = tmp_path / f"input{number}.txt"
            input.write_bytes(content)
        output = tmp_path / f"store{number}"
        try:
            return dscan.import_genotypes(input, output, **options)
        except dscan.InputError:
            assert not output.exists()
            raise

    return load


@pytest.fixture
def command_output():
    """Return a function that runs a command in this process, which is quicker than a new one."""

    def command_output(*words):
        """Run `dscan` with these words, check that it succeeds, and return its standard output."""
        outcome = CliRunner().invoke(app, [*map(str, words)], catch_exceptions=False)
        assert outcome.exit_code == 0, outcome.output
        return outcome.stdout

    return command_output
