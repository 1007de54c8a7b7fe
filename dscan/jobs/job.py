"""One job, from the checks on its output to its last commit."""

import json
import logging
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any, BinaryIO

import pyarrow as pa

from dscan.arrays import Bits, Columns, Flags, pack
from dscan.engine import Addresses, PairSource, Pass
from dscan.engine.counting import CountFold, CountSource
from dscan.engine.variant_table import VariantTable, write_variants
from dscan.fs import Folder, unique, writing
from dscan.fs.lock import locked
from dscan.jobs import identity
from dscan.jobs.inputs import Inputs, paths_read_by
from dscan.jobs.private_files import PrivateFiles
from dscan.jobs.request import Request, Session
from dscan.messages.errors import Damaged, DscanError, InputError
from dscan.messages.progress import Progress
from dscan.results import manifest as manifests
from dscan.results.commit import Committer, is_superseded, taken_over
from dscan.results.files import Entry, read_file, writing_file
from dscan.results.leftovers import remove_leftovers, token_in
from dscan.results.log import State, create
from dscan.results.manifest import INTERNAL, MANIFEST, Manifest, Names, Raced, Unidentified
from dscan.results.pass_logs import Outcome
from dscan.results.private import (
    DIPLOID,
    GROUP,
    HAPLOID,
    check_result_folder,
    has_lost_sample_data,
    private_folder,
    read_sample_data,
)
from dscan.results.soundness import state_to_continue
from dscan.results.summary import Info
from dscan.study import Selection, Stores, Study, VariantCounts

logger = logging.getLogger(__name__)

_STATES_HELD = 16


def _bytes(states: list[Columns]) -> int:
    return sum(array.nbytes for state in states for array in state.values())


class Job:
    """A job whose output is a result folder. What is there is not touched before `save`.

    The driver calls the methods of the first half in their order. An analysis calls the others.
    """

    is_shared = True
    """Whether the workers see its folder."""
    files: Sequence[Path] = ()
    """The files that it writes, if its output is no result folder."""

    _is_fresh = False
    """Whether it has only just written its tables."""

    def __init__(self, request: Request, session: Session) -> None:
        self.request, self.session, self.kind = request, session, request.analysis
        self.earlier: Manifest | None = None
        """That of an earlier run of this same job."""
        self.state, self._replaces, self._has_overwritten = State(), request.overwrite, False
        self._replaces_other = request.replace_other
        self._difference: str | None = None
        """How the job that it replaces differs, in words."""
        self._unsaved: list[str] = []
        self._tables: dict[str, Entry] = {}
        self._known_jobs: set[str | None] = set()
        """The ids that the folder's manifest may have, unless a rival has replaced it."""
        self._stack = ExitStack()
        self._saved: VariantCounts | None = None

    @property
    def options(self) -> Any:
        options = self.request.options
        return options.as_begun(self.earlier.options) if self.earlier else options

    @property
    def paths_read(self) -> list[Folder]:
        genotypes, others = paths_read_by(self.request, self.session)
        return genotypes + others

    @contextmanager
    def labelled(self) -> Iterator[None]:
        """Errors say which job they are about."""
        try:
            with writing(self.request.output or "in the temporary folder"):
                yield
        except DscanError as error:
            # A rival removes this run's files, which fails it in one way or another.
            is_refusal = isinstance(error, InputError | Raced) and not isinstance(error, Damaged)
            cause = taken_over(self.folder) if not is_refusal and self._is_replaced() else error
            message = f"{self.request.label}: {cause}" if self.request.label else str(cause)
            if self._has_overwritten and not isinstance(cause, InputError | Raced):
                message += " To continue from what was saved, leave out --overwrite."
            if message != str(error):
                raise type(cause)(message) from error
            raise

    def _is_replaced(self) -> bool:
        with suppress(OSError):
            if self._known_jobs and self.folder.exists(INTERNAL):
                with locked(self.folder / INTERNAL):
                    return manifests.job_in(self.folder) not in self._known_jobs
        return False

    @contextmanager
    def opened(self) -> Iterator[None]:
        """Find any earlier run. At the end, remove what was made in vain."""
        with self._stack:
            self.folder, private = self._find_folders()
            self.private = PrivateFiles(private, self._stack)
            self.inputs = Inputs(self.private, self.session, self.kind.has_private_folder)
            self._known_jobs = {None, manifests.job_in(self.folder)}
            self._find_earlier()
            is_refused = False
            try:
                yield
            except InputError:
                is_refused = True
                raise
            finally:
                for home in self._unsaved:
                    with suppress(OSError):
                        self.folder.remove(home)
                is_in_vain = (is_refused or self.state.complete) and self.inputs.new
                # A rival with the same input has the same store, but never a dry run's.
                if self.session.dry_run or (is_in_vain and not self._is_replaced()):
                    self.inputs.discard_new()

    def _find_folders(self) -> tuple[Folder, Folder]:
        """Return the folder for its log, and the one for single samples' data."""
        folder: Any = self.request.output
        check_result_folder(folder, self.session.protected)
        return folder, private_folder(folder)

    def _find_earlier(self) -> None:
        try:
            self.earlier = None if self._replaces else manifests.recovered_manifest(self.folder)
        except Unidentified:
            if not self._replaces_other:
                raise
            self._start_anew()
        if self.earlier:
            self._known_jobs.add(self.earlier.id)
            self._replaces_other |= self.folder.exists(self.earlier.names.doomed(self.request.key))
            self._compare(identity.option_difference(self.earlier, self.kind.name, self.options))
        if self.earlier:
            self.state = state_to_continue(self.folder, self.earlier)
            is_restorable = self._keeps_sample_data and not self.earlier.has_samples_inside
            if is_restorable and has_lost_sample_data(self.folder, self.earlier):
                self.state = replace(self.state, complete=False)

    @property
    def _keeps_sample_data(self) -> bool:
        return self.is_shared and self.kind.has_private_folder

    def note_overwrite(self) -> None:
        """Let the same command replace another job's result later, without --overwrite."""
        if self.request.overwrite and not self._has_overwritten:
            with suppress(OSError):
                if other := manifests.job_in(self.folder):
                    self.folder.put(Names(other).doomed(self.request.key), b"")

    def _compare(self, difference: str | None) -> bool:
        """Whether the earlier job is another, which is then replaced, or else refused."""
        if difference and not self._replaces_other:
            raise InputError(
                f"{self.folder} holds the result of a different job: {difference}. "
                "Choose another output path, or replace it with --overwrite."
            )
        if difference:
            self._difference = difference
            self._start_anew()
        return bool(difference)

    def _start_anew(self) -> None:
        self._replaces, self.earlier, self.state = True, None, State()

    def has_files_to_import(self) -> bool:
        inputs = self.kind.inputs(self.request)
        return any(list(map(self.inputs.source_at, inputs)))

    def choose(self) -> None:
        """Import the inputs, read the side files, and compare them with the earlier run's."""
        if not self.state.complete or self.has_files_to_import():
            self._stack.enter_context((self.folder / INTERNAL).prepared(not self.state.complete))
        self._make_analysis()
        if self.earlier and self._compare(identity.input_difference(self.earlier, self.analysis)):
            # The earlier job's rules no longer hold.
            self._make_analysis()

    def _make_analysis(self) -> None:
        is_inside = self.earlier and self.earlier.has_samples_inside
        self.inputs.earlier_home = self.folder / INTERNAL if is_inside else None
        self.analysis = self.kind(self)
        self.analysis.choose()

    def plan(self) -> None:
        """Count the variants, and cut the work into tiles."""
        earlier, folder = self.earlier, self.folder
        # A dry run writes its tables apart from those of the result.
        self.names = Names(earlier.id if earlier and not self.session.dry_run else unique())
        self._known_jobs.add(self.names.id)
        self._token = self._stack.enter_context(token_in(folder, self.names.id))
        self._is_new = not earlier or self.names.id != earlier.id
        self._unsaved += [self.names.home] * self._is_new
        self._tables = {}
        self._read_saved()
        self.passes = self.analysis.plan()
        self.manifest = identity.make_manifest(self.analysis, self.names.id, self.passes)
        self._saved = None
        if earlier and (difference := identity.tile_difference(earlier, self.manifest)):
            # Nothing is lost by replacing a job of which no tile is done.
            self._replaces_other |= not self.state.tiles and not self.state.passes
            self._compare(difference)
            self._make_analysis()
            return self.plan()
        if memory := self.session.setup.options.memory:
            for one in self.passes:
                one.source.needs(one.fold).check(memory)
        if self.manifest.names.extents in self.manifest.tables:
            with self.table(self.names.extents) as file:
                file.write(json.dumps(self.analysis.description["extents"]).encode())
        for warning in self.manifest.study["warnings"]:
            logger.warning("%s", warning)

    def _read_saved(self) -> None:
        """Read the sample data and the variants' counts of the run that it continues, if sound."""
        self.private.earlier_sample_data, self._saved = {}, None
        if not self.earlier or not self._keeps_sample_data:
            return
        data = read_sample_data(self.folder, self.earlier, self.state) or {}
        self.private.earlier_sample_data = data
        name = self.earlier.names.variants
        with suppress(Damaged):
            if DIPLOID in data and "checksum" in self.state.files.get(name, {}):
                content = read_file(self.folder, name, self.state.files[name])
                table = VariantTable(pa.BufferReader(content))
                self._saved = table.counts(data[DIPLOID], data[HAPLOID])

    def check_workers(self) -> None:
        """Too little memory, or no working GPU, is better found while nothing has been replaced."""
        if self._is_new and self.passes and self.is_shared:
            runner = self.session.runner()
            if runner.may_be_unfit or self.folder.exists(MANIFEST):
                runner.check(self.passes[-1])

    def save(self, stores_in_use: set[Folder], is_queued: bool) -> None:
        """Make the folder this job's. From here on, a later run can continue it."""
        self._make_folders()
        self.inputs.new.clear()
        if self._is_new:
            self._install(stores_in_use)
        if self._keeps_sample_data:
            self.private.save(self.names.id)
        if self._is_new and is_queued:
            # That leaves a table which can be read while the job waits for its turn.
            self._take_over()
        self._is_fresh = self._is_new and not is_queued

    def _install(self, stores_in_use: set[Folder]) -> None:
        """Put this job's manifest in place of any other's, and remove that job's files."""
        create(self.folder, State(number=1, job=self.names.id, files=self._tables))
        self._unsaved.remove(self.names.home)
        try:
            manifests.install(self.folder, self.manifest, self._replaces, self.inputs.imported)
        except Raced:
            self._unsaved.append(self.names.home)
            raise
        self._has_overwritten = self.request.overwrite and self.is_shared
        if self._difference:
            logger.info("An earlier run is not continued: %s.", self._difference)
        if self._replaces:
            self.private.discard_unused(self.folder, self.names.id, stores_in_use)

    def finish(self) -> Any:
        """Do what is left, and give the user's value. Whatever stops it, finished tasks stay."""
        output = self.request.output
        if self.earlier:
            # It is the same job, so an interrupted --overwrite has nothing left to replace.
            with suppress(OSError):
                if self.folder.exists(note := self.earlier.names.doomed(self.request.key)):
                    self.folder.remove(note)
        if self.earlier and self.state.complete:
            remove_leftovers(self.folder, self.earlier, self.state, has_run=False)
            logger.info("%s is already complete.", output)
            return self._open(self.state.summary, self.earlier.names, self.state)
        if self.earlier or self.request.label:
            logger.info("Continuing %s." if self.earlier else "Starting on %s.", output)
        self.committer = self._take_over()
        try:
            self._complete(summary := self.analysis.run(self.passes))
        except Exception:
            if self.committer.is_superseded():
                raise taken_over(self.folder) from None
            raise
        return self._open(summary, self.names, self.committer.state)

    def _open(self, summary: Info, names: Names, state: State) -> Any:
        """A rival's result, which may be unfinished or another job's, is not given as this one."""
        try:
            return self.analysis.open(summary)
        finally:
            if self.is_shared and is_superseded(self.folder, names, state):
                raise taken_over(self.folder) from None

    def _take_over(self) -> Committer:
        schema = self.analysis.table.schema if self.analysis.table else None
        return Committer(
            self.folder, self.earlier or self.manifest, self._tables, schema, self._is_fresh
        )

    def _complete(self, summary: Info) -> None:
        self.committer.complete(summary)

    def release_imports(self, but: set[Folder]) -> None:
        """Remove the stores that the finished job does not keep, `but` those that others read."""
        if not self.kind.has_private_folder:
            job = self.earlier.id if self.earlier else self.names.id
            self.private.discard_unused(self.folder, job, but | self.inputs.given)

    def _make_folders(self) -> None:
        for name in (self.names.log, self.names.work):
            self.folder.make(name)

    def addresses(self, stores: Stores) -> Addresses:
        return Addresses.of(stores, *((self.folder, self._token) if self.is_shared else ()))

    def select(
        self,
        study: Study,
        groups: dict[str, Flags],
        hwe_samples: Flags | None = None,
        rank_reach: float = 0,
        figures: Callable[[Bits], Columns] | None = None,
        is_saved: bool = True,
    ) -> Selection:
        """Run a counting pass. If it `is_saved`, the result's table of variants may spare that."""
        if self._saved and is_saved:
            return Selection(study, self._saved, groups)
        source = CountSource(
            self.addresses(study.stores),
            study.stores.n_samples,
            study.counted(rank_reach),
            {name: pack(members) for name, members in groups.items()},
            pack(study.samples if hwe_samples is None else hwe_samples),
            figures,
        )
        state = self.compute(Pass("count", source, fold := CountFold()))
        return Selection(study, fold.counts(state), groups)

    def compute(self, one: Pass) -> Columns:
        """The state of a pass of which nothing is committed, such as one that planning needs."""
        states, done = list[Columns](), 0
        with closing(self.session.runner().run(one, one.source.grid.all())) as steps:
            for finished in steps:
                states += [task.result.state for task in finished]
                # A state that grows is merged only when it has doubled, and so copied only twice.
                if len(states) > _STATES_HELD and _bytes(states[1:]) >= _bytes(states[:1]):
                    states = [one.fold.merge(states)]
                done += sum(task.result.done for task in finished)
                self.session.report(Progress(stage=one.stage, done=done, total=one.source.total))
        return one.fold.merge(states)

    def send_variants(self, source: PairSource, selection: Selection, columns: Columns) -> None:
        """Let the workers of `source` find each block's variants, with `columns`."""
        if not self.is_shared:
            source.add_columns(selection, columns)
            return
        data = self.private.sample_data
        data |= {GROUP + name: pack(one) for name, one in selection.groups.items()}
        data |= {DIPLOID: selection.counted.diploid, HAPLOID: selection.counted.haploid}
        if self._is_new or not self._saved:
            with self.table(self.names.variants) as file:
                write_variants(file, selection, columns, source.block_size)
        source.addresses = self.addresses(selection.study.stores)
        if source.order is None:
            source.variants = self.names.variants
        else:
            source.add_columns(selection, columns)

    @contextmanager
    def table(self, name: str) -> Iterator[BinaryIO]:
        """Write one of the files that planning makes."""
        self._make_folders()
        draft = f"{name}.{unique()}.tmp"
        with writing_file(self.folder, draft, self._tables.setdefault(name, {})) as file:
            yield file
        self.folder.publish(draft, name)

    def draft(self, path: Path) -> Path:
        """Where to write one of the analysis's `files`. It is still there after an interruption."""
        self.folder.make(self.names.drafts)
        return Path(str(self.folder / self.names.drafts), path.name)

    def name_of(self, one: Pass) -> str:
        """By which the log knows one of the job's passes."""
        return f"{one.stage}-{[own for own in self.passes if own.stage == one.stage].index(one)}"

    def run(self, one: Pass) -> Columns:
        """Run the tiles of a pass that the log lacks, and give the state of all its tiles."""
        log, source = one.fold.open_log(self.committer, self.name_of(one)), one.source
        totals = [own.source.total * (own.stage == one.stage) for own in self.passes]
        before, total = sum(totals[: self.passes.index(one)]), sum(totals)

        def report() -> None:
            done = before + log.done
            self.session.report(Progress(stage=one.stage, done=done, total=total, hits=log.hits))

        try:
            report()
            for tiles in filter(None, source.tiles(log.tiles)):
                steps = self.session.runner().run(one, tiles, one.most_tiles_out)
                with closing(steps):
                    for finished in steps:
                        for task in finished:
                            state, done = one.fold.receive(task.result.state), task.result.done
                            worker = task.worker, task.offer.device, task.offer.threads
                            log.add(Outcome(task.tiles.numbers, done, state, worker, task.seconds))
                        log.commit_if_due()
                        report()
        except BaseException:
            with suppress(DscanError, OSError):
                log.flush()
            raise
        log.flush()
        return log.finish(source.copies * len(source.grid))
