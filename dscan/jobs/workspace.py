"""A job's own part of its output folder, and what planning puts there."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import cached_property
from typing import BinaryIO, NamedTuple

import pyarrow as pa

from dscan.arrays import Columns
from dscan.engine import Addresses
from dscan.engine.variant_table import VariantTable
from dscan.fs import Folder, unique
from dscan.messages.errors import Damaged
from dscan.results.files import Entry, read_file, writing_file
from dscan.results.leftovers import token_in
from dscan.results.log import State
from dscan.results.manifest import Manifest, Names
from dscan.results.private import DIPLOID, HAPLOID, read_sample_data
from dscan.study import Stores, VariantCounts


class EarlierRun(NamedTuple):
    """An earlier run of the same job."""

    manifest: Manifest
    state: State


class Workspace:
    """The files under one job id. Until the job is saved, they are nobody's output."""

    def __init__(
        self,
        folder: Folder,
        stack: ExitStack,
        *,
        earlier: EarlierRun | None = None,
        is_shared: bool = False,
        is_dry_run: bool = False,
    ) -> None:
        """Use the id of the `earlier` run, or else a new one. A dry run always has a new one."""
        self.folder = folder
        self.earlier = earlier
        self.is_shared = is_shared
        """Whether the workers see the folder."""
        self.is_new = earlier is None or is_dry_run
        self.names = Names(earlier.manifest.id if earlier and not is_dry_run else unique())
        self.tables: dict[str, Entry] = {}
        """The files that planning has written."""
        self.sample_data: Columns = {}
        """What planning has found of single samples, for the private folder."""
        self.is_installed = not self.is_new
        """Whether the folder's manifest names these files, or may soon."""
        self._stack = stack
        self._token = ""
        self._drafts: dict[str, str] = {}
        """The tables that are not yet published, with the names that they will have."""

    def _ensure_token(self) -> str:
        """Make a file which shows other runs that this one is at work, and return its name.

        Without it, they would take this one's files for the leftovers of a killed run.
        """
        if not self._token:
            self._token = self._stack.enter_context(token_in(self.folder, self.names.id))
            self._stack.callback(self._remove_unsaved)
        return self._token

    def _remove_unsaved(self) -> None:
        """Remove what planning has written, if the job ends before it has been saved."""
        with suppress(OSError):
            for draft in self._drafts:
                self.folder.remove(draft)
            if not self.is_installed:
                self.folder.remove(self.names.home)

    def make_folders(self) -> None:
        """Make the folders for the job's log and for its files under way."""
        self._ensure_token()
        self.folder.make(self.names.log)
        self.folder.make(self.names.work)

    def addresses(self, stores: Stores) -> Addresses:
        """Return the paths that workers need: the stores, and the folder if they write in it."""
        if self.is_shared:
            return Addresses.of(stores, self.folder, self._ensure_token())
        return Addresses.of(stores)

    @contextmanager
    def writing_table(self, name: str) -> Iterator[BinaryIO]:
        """Give a file for one of the tables that planning makes.

        An earlier run may yet prove to be another job, so its table stays until `publish_tables`.
        """
        self._ensure_token()
        if self.is_new or not self.folder.exists(self.names.home):
            self.make_folders()
        draft = f"{name}.{unique()}.tmp"
        self._drafts[draft] = name
        with writing_file(self.folder, draft, self.tables.setdefault(name, {})) as file:
            yield file
        if self.is_new:
            self.publish_tables()

    def publish_tables(self) -> None:
        """Put the tables that planning has written in the place of any earlier ones."""
        for draft in list(self._drafts):
            self.folder.publish(draft, self._drafts.pop(draft))

    @cached_property
    def earlier_sample_data(self) -> Columns:
        """Return the sample data of the run that is continued, unless it is lost or damaged."""
        if not (self.earlier and self.is_shared):
            return {}
        return read_sample_data(self.folder, *self.earlier) or {}

    @cached_property
    def earlier_counts(self) -> VariantCounts | None:
        """Return the variants' counts from the run that is continued, if they are sound."""
        data = self.earlier_sample_data
        if not self.earlier or DIPLOID not in data:
            return None
        name = self.earlier.manifest.names.variants
        entry = self.earlier.state.files.get(name, {})
        if "checksum" not in entry:
            return None
        try:
            content = read_file(self.folder, name, entry)
        except Damaged:
            return None
        return VariantTable(pa.BufferReader(content)).counts(data[DIPLOID], data[HAPLOID])

    def forget_earlier(self) -> None:
        """Free what was read of the earlier run, so that a long queue of jobs does not hold it."""
        vars(self).pop("earlier_sample_data", None)
        vars(self).pop("earlier_counts", None)
