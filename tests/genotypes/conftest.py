import itertools

import pytest

import dscan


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
