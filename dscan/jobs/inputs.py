"""A job's inputs: their paths, and their stores, which are imported into its private folder."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from dscan.fs import Folder, LocalFolder, folder_at, unique
from dscan.fs.targets import InputPaths
from dscan.genotypes.importing import Input, check_options, import_source
from dscan.genotypes.store.layout import description_at
from dscan.genotypes.store.reader import StoreReader
from dscan.jobs.private_files import PrivateFiles
from dscan.jobs.request import Request, Session
from dscan.messages.errors import DscanError, InputError
from dscan.options.files import files_named_in
from dscan.results.manifest import import_name
from dscan.results.private import private_folder


def paths_read_by(request: Request, session: Session) -> tuple[list[Folder], list[Folder]]:
    """Return a job's genotype files, and its other inputs: stores, results and side files."""
    genotypes: list[Folder] = []
    others = [*map(folder_at, files_named_in(request.options))]
    try:
        inputs = request.analysis.inputs(request)
        for input in inputs:
            if source := session.source_at(input):
                genotypes += map(LocalFolder, source.all_files)
            else:
                others += input.paths
    except DscanError:
        # The job will say what is wrong, unless an earlier one has yet to write the file.
        inputs = []
    if not inputs:
        others += [*request.paths, *map(private_folder, request.paths)]
    return genotypes, others


def protected_paths(
    requests: Sequence[Request], session: Session, job_file: Path | None
) -> InputPaths:
    """Return all that a command reads, but for what one of its jobs writes for a later one."""
    cluster = session.setup.options
    paths: list[object] = [job_file, cluster.scheduler_file, *files_named_in(cluster)]
    for request in requests:
        genotypes, others = paths_read_by(request, session)
        awaited = {output for earlier in request.needs for output in earlier.outputs}
        paths += genotypes + [path for path in others if path.resolved() not in awaited]
    return InputPaths(filter(None, paths))


class Inputs:
    """The stores that one job opens."""

    def __init__(self, private: PrivateFiles, session: Session, lends_imports: bool) -> None:
        """If it `lends_imports`, other jobs of the session may read the stores that it makes."""
        self.source_at = session.source_at
        self._private = private
        self._session = session
        self._known = session.stores if lends_imports else {}
        self.earlier_home: Folder | None = None
        """Where a job that was begun before there were private folders has its imports."""
        self.given: set[Folder] = set()
        """The stores that it has opened, less those that it `imported` itself."""
        self.imported: set[Folder] = set()
        self.new: list[Folder] = []
        """Those that were not there before this run."""

    def open(self, input: Input) -> StoreReader:
        reader = self._known.get(input) or self._import(input) or _open_store(input)
        # What lies in an earlier job's folder may go with that job.
        if not self.earlier_home:
            self._known[input] = reader
        self.given |= {reader.path.resolved()} - self.imported
        return reader

    def _import(self, input: Input) -> StoreReader | None:
        """Return the store of an input's genotype files; None if the input is a store."""
        if not (source := self.source_at(input)):
            return None
        digest = source.digest()
        store = self._place_for(import_name(digest))
        is_new = not store.exists()
        overwrite, is_reserved = False, True
        is_written = import_source(
            source, digest, store, overwrite, self._session.report, is_reserved
        )
        if is_written and is_new:
            self.new.append(store)
        self.imported.add(store.resolved())
        try:
            return StoreReader(store)
        except InputError as error:
            if not description_at(store):
                raise DscanError(f"{store} was removed. Run the same command again.") from error
            raise

    def _place_for(self, name: str) -> Folder:
        if self.earlier_home and description_at(self.earlier_home / name):
            return self.earlier_home / name
        self._private.prepare()
        if self._session.dry_run and not description_at(self._private.folder / name):
            # A dry run removes its import, which a real run must therefore never find.
            name = import_name(unique())
        return self._private.folder / name

    def discard_new(self) -> None:
        for store in self.new:
            with suppress(OSError):
                store.remove("")


def _open_store(input: Input) -> StoreReader:
    reader, options = StoreReader(input.paths[0]), input.options
    if not input.is_alone:
        from dscan.genotypes.recognition import options_for

        options = options_for([], options)
    check_options(reader, options)
    return reader
