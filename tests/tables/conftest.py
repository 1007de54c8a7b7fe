import pytest


@pytest.fixture
def file(tmp_path):
    """Give a function that writes text or bytes to a file, and returns its path."""

    def write(content, name="list.txt"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return write
