"""Writes format-2-ld.tar.xz. It must be run by the dscan of commit 2ebbaf7, in an empty folder."""

import socket
import tarfile
from contextlib import suppress
from pathlib import Path

import dscan
from tests.released.make_format_2 import interrupt
from tests.studies import make_study

MISSING = {"complete": 0, "incomplete": 0.05}


def main():
    socket.gethostname = lambda: "node"
    dscan.seams.block_size = 32
    dscan.seams.task_tiles = 1
    unfinished = {"threads": 1, "progress": interrupt}
    for name, missing in MISSING.items():
        bed = make_study(5, 120, 150, missing=missing, contigs=("1", "2")).write_bed(f"{name}.bed")
        dscan.ld_score(bed, name, window_kb=5)
        with suppress(KeyboardInterrupt):
            dscan.ld_score(bed, f"{name}-unfinished", window_kb=5, **unfinished)
    dscan.ld("complete.bed", "ld", threads=1)
    with suppress(KeyboardInterrupt):
        dscan.ld("complete.bed", "ld-unfinished", **unfinished)
    paths = sorted(Path().iterdir())
    with tarfile.open("format-2-ld.tar.xz", "w:xz") as archive:
        for path in paths:
            archive.add(path)


if __name__ == "__main__":
    import dscan.seams

    main()
