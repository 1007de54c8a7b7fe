"""Writing a result whose rows are all at hand."""

import shutil
from contextlib import suppress
from dataclasses import replace

import pyarrow as pa
import pyarrow.parquet as pq

from dscan.errors import DscanError
from dscan.outputs import unique
from dscan.results.commit import PART_ROWS
from dscan.results.log import State, append
from dscan.results.manifest import Manifest, install
from dscan.results.parts import ROW_GROUP
from dscan.storage import Folder


def write_whole(
    folder: Folder,
    manifest: Manifest,
    table: pa.Table,
    variants: tuple[Folder, str],
    state: State,
    overwrite: bool,
) -> None:
    """`variants` is the file to copy. What was in `folder` goes only once all else is written."""
    names, publish = manifest.names, {}
    try:
        folder.make(names.log)
        folder.make(names.work)
        with variants[0].open(variants[1]) as source, folder.write(names.variants) as file:
            shutil.copyfileobj(source, file)
        for number, first in enumerate(range(0, max(len(table), 1), PART_ROWS)):
            publish[name := f"{unique()}.part"] = number
            with folder.write(f"{names.work}/{name}") as file:
                part = table.slice(first, PART_ROWS)
                pq.write_table(part, file, ROW_GROUP, compression="zstd", store_schema=False)
        install(folder, manifest, overwrite)
    except BaseException:
        with suppress(OSError):
            folder.remove(names.home)
        raise
    for name, number in publish.items():
        folder.publish(f"{names.work}/{name}", names.part(number))
    if not append(folder, names, replace(state, number=1, complete=True, parts=len(publish))):
        raise DscanError(f"Another run has taken over {folder}. Choose another output path.")
    folder.remove(names.work)
