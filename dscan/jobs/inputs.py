"""The stores that a job opens. Genotype files are imported into its private folder."""

from contextlib import suppress

from dscan.fs import Folder, unique
from dscan.genotypes.importing import GenotypeInput, check_options, import_source
from dscan.genotypes.store.layout import description_at
from dscan.genotypes.store.reader import StoreReader
from dscan.jobs.private_files import PrivateFiles
from dscan.jobs.session import Session
from dscan.messages.errors import DscanError, InputError
from dscan.results.manifest import import_name


class JobInputs:
    """Opens a job's stores, and remembers which of them it has imported."""

    def __init__(self, private: PrivateFiles, session: Session, lends_imports: bool) -> None:
        """Import into `private`. If it `lends_imports`, the session's other jobs may read those."""
        self._private = private
        self._session = session
        self._known = session.stores if lends_imports else {}
        self.given: set[Folder] = set()
        """The stores that it has opened, less those that it `imported` itself."""
        self.imported: set[Folder] = set()
        self.new: list[Folder] = []
        """The imports that were not there before this run."""

    def open(self, input: GenotypeInput, earlier_home: Folder | None = None) -> StoreReader:
        """Open a store, or import genotype files.

        A job that was begun before there were private folders has its imports in `earlier_home`.
        """
        reader = self._known.get(input) or self._import(input, earlier_home) or _open_store(input)
        # What lies in an earlier job's folder may go with that job.
        if not earlier_home:
            self._known[input] = reader
        self.given |= {reader.path.resolved()} - self.imported
        return reader

    def discard_new(self) -> None:
        """Delete the stores that this run has imported."""
        for store in self.new:
            with suppress(OSError):
                store.remove("")

    def _import(self, input: GenotypeInput, earlier_home: Folder | None) -> StoreReader | None:
        """Return the store of an input's genotype files, or None if the input is a store."""
        source = self._session.source_at(input)
        if not source:
            return None
        digest = source.digest()
        store = self._path_for_import(import_name(digest), earlier_home)
        is_new = not store.exists()
        overwrite = False
        is_reserved = True
        report = self._session.report
        if import_source(source, digest, store, overwrite, report, is_reserved) and is_new:
            self.new.append(store)
        self.imported.add(store.resolved())
        try:
            return StoreReader(store)
        except InputError as error:
            if not description_at(store):
                raise DscanError(f"{store} was removed. Run the same command again.") from error
            raise

    def _path_for_import(self, name: str, earlier_home: Folder | None) -> Folder:
        """Return where the import of this name lies already, or else where to write it."""
        if earlier_home and description_at(earlier_home / name):
            return earlier_home / name
        self._private.prepare()
        if self._session.dry_run and not description_at(self._private.folder / name):
            # A dry run removes its import, which a real run must therefore never find.
            name = import_name(unique())
        return self._private.folder / name


def _open_store(input: GenotypeInput) -> StoreReader:
    """Open an input that is a store, and refuse options that would only apply to an import."""
    reader = StoreReader(input.paths[0])
    options = input.options
    if not input.is_alone:
        from dscan.genotypes.recognition import options_for

        options = options_for([], options)
    check_options(reader, options)
    return reader
