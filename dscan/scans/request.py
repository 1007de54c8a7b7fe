"""One scan as the user asked for it, from its paths to its result."""

import logging
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

from dscan.errors import InputError
from dscan.formats import find_source
from dscan.options import EpistasisOptions, LdOptions, ScanOptions
from dscan.outputs import new_folders, refuse_nested
from dscan.progress import Reporter
from dscan.results.folder import Folder
from dscan.results.log import published_parts, read_state
from dscan.results.manifest import PRIVATE, check_target, read_manifest
from dscan.scans import run
from dscan.scans.design import Scan
from dscan.scans.epistasis import EpistasisScan
from dscan.scans.importing import import_source
from dscan.scans.ld import LdScan
from dscan.store.layout import looks_like_store
from dscan.store.reader import StoreReader

if TYPE_CHECKING:
    from distributed import Client

logger = logging.getLogger(__name__)

SCANS: dict[str, tuple[type[ScanOptions], Callable[[StoreReader, Any], Scan]]] = {
    "epistasis": (EpistasisOptions, EpistasisScan),
    "ld": (LdOptions, LdScan),
}

_IMPORTED = "input-"


@dataclass(frozen=True, kw_only=True)
class Request:
    kind: str
    input: Path
    output: Folder
    options: ScanOptions
    overwrite: bool

    def run(
        self, connect: Callable[[], AbstractContextManager["Client"]], report: Reporter
    ) -> None:
        """Start, continue or leave alone the result. Bad input leaves the disk as it was."""
        folder = self.output
        refuse_nested(folder.root)
        check_target(folder)
        manifest = None if self.overwrite else read_manifest(folder)
        if manifest:
            run.check_same_options(folder, manifest, self.kind, self.options)
        with ExitStack() as cluster:
            with self._store(report) as (store, discard_import):
                scan = SCANS[self.kind][1](store, self.options)
                if manifest:
                    run.check_same_input(folder, manifest, store, scan)
                    state = read_state(folder, manifest.names)
                    published_parts(folder, manifest.names, state)
                    if state.complete:
                        logger.info("%s is already complete.", folder)
                        discard_import()
                        return
                client = cluster.enter_context(connect())
                if manifest:
                    logger.info("Continuing %s.", folder)
                    job = run.Job.resume(folder, store, scan, manifest)
                else:
                    job = run.Job(
                        folder, store, scan, run.take_census(client, store, scan, report), None
                    )
                    manifest = job.save(self.options, str(self.input), self.overwrite)
            if self.overwrite:
                self._remove_other_imports(store)
            run.scan_tiles(client, job.work, job.grid, manifest, report)

    @contextmanager
    def _store(self, report: Reporter) -> Iterator[tuple[StoreReader, Callable[[], None]]]:
        """The input as a store, and a way to remove it if it was imported just now."""
        source = None if looks_like_store(self.input) else find_source(self.input)
        with new_folders(self.output.root / PRIVATE):
            if source is None:
                yield StoreReader(self.input), lambda: None
                return
            digest = source.digest()
            name = f"{PRIVATE}/{_IMPORTED}{digest[:16]}.zarr"
            path = Path(self.output.path(name))
            is_new = import_source(source, digest, path, False, report)

            def discard() -> None:
                if is_new:
                    self.output.remove(name)

            try:
                yield StoreReader(path), discard
            except InputError:
                with suppress(OSError):
                    discard()
                raise

    def _remove_other_imports(self, store: StoreReader) -> None:
        for name in self.output.list(PRIVATE):
            path = Path(self.output.path(f"{PRIVATE}/{name}"))
            if name.startswith(_IMPORTED) and path.resolve() != store.path.resolve():
                self.output.remove(f"{PRIVATE}/{name}")
