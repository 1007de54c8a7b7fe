"""What the log says of each file of a result, and reading a file only if it is so."""

from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import BinaryIO, TypedDict, cast

from dscan.fs import Folder
from dscan.fs.checksums import ChecksumWriter, checksum
from dscan.messages.errors import Damaged
from dscan.tiles import Ranges

REMEDY = "Run the command that made the result again, which repairs it."


class Entry(TypedDict, total=False):
    """What the log says of one file."""

    size: int
    checksum: str
    """A file of format 1 has neither, until its scan is continued."""
    rows: int
    tiles: list[list[int]]
    """Those that must be done again if the file is lost; without this key, all."""
    pairs: int
    tallies: dict[str, int]
    """Of those tiles."""


@contextmanager
def writing_file(folder: Folder, name: str, entry: Entry) -> Iterator[BinaryIO]:
    """Give a new file to write, and put its size and checksum in `entry` at the end."""
    with folder.write(name) as file:
        summing = ChecksumWriter(file)
        yield cast(BinaryIO, summing)
    entry.update({"size": summing.size, "checksum": summing.checksum})


def entry_of(content: bytes) -> Entry:
    """Return the size and checksum of a file with this content."""
    return {"size": len(content), "checksum": checksum(content)}


def join_entries(entries: Iterable[Entry]) -> Entry:
    """Return the rows, tiles, pairs and tallies of a file that joins the hits of these."""
    entries = list(entries)
    tallies = Counter[str]()
    joined: Entry = {"rows": sum(entry["rows"] for entry in entries)}
    if all("tiles" in entry for entry in entries):
        for entry in entries:
            tallies.update(entry["tallies"])
        joined["tiles"] = Ranges([run for entry in entries for run in entry["tiles"]]).to_list()
        joined |= {"pairs": sum(entry["pairs"] for entry in entries), "tallies": dict(tallies)}
    return joined


def read_file(folder: Folder, name: str, entry: Entry, draft: str | None = None) -> bytes:
    """Read a file and check it against its `entry`. Until it is published, it lies at `draft`."""
    try:
        try:
            content = folder.read(draft or name)
        except FileNotFoundError:
            content = folder.read(name)
    except FileNotFoundError:
        raise damaged(folder, name, "is missing") from None
    if "checksum" in entry:
        check_size(folder, name, entry, len(content))
        if checksum(content) != entry["checksum"]:
            raise damaged(folder, name, "is damaged, or is not the file that the log names")
    return content


def check_size(folder: Folder, name: str, entry: Entry, size: int | None) -> None:
    """Raise `Damaged` if a file is missing, or has another `size` than its entry says."""
    if size is None:
        raise damaged(folder, name, "is missing")
    if size != entry.get("size", size):
        raise damaged(folder, name, f"is damaged: it has {size:,} bytes, not {entry['size']:,}")


def damaged(folder: Folder, name: str, how: str) -> Damaged:
    """Return the error for a result's file, which says `how` it is damaged."""
    error = Damaged(f"{folder / name} {how}. {REMEDY}")
    error.fault = f"{folder / name} {how}."
    return error
