"""The base class of the analyses that scan the pairs of a study."""

import hashlib
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TypeVar

from dscan.arrays import Bits, Columns, Flags, pack
from dscan.engine import Hits, Measure, PairSpec, Pass, TopK, specify_pairs
from dscan.engine.counting import CountFold, CountSource, to_variant_counts
from dscan.engine.variant_table import write_variants
from dscan.fs import Folder
from dscan.genotypes.importing import GenotypeInput
from dscan.jobs.analysis import Analysis, Fingerprint, Fingerprints
from dscan.jobs.context import Context
from dscan.kernels import Packing
from dscan.options import DataOptions
from dscan.results.manifest import Manifest
from dscan.results.private import DIPLOID, GROUP, HAPLOID
from dscan.results.schema import RowCondition
from dscan.study import Chooser, Rules, Selection, Study, further_inputs

DataT = TypeVar("DataT", bound=DataOptions)


def fingerprint_of_groups(groups: dict[str, Flags]) -> str:
    """Return a digest of which samples are in each group."""
    content = b"".join(pack(members).tobytes() for members in groups.values())
    return hashlib.sha256(content).hexdigest()


def count_variants(
    context: Context,
    study: Study,
    groups: dict[str, Flags],
    hwe_samples: Flags | None = None,
    rank_distance: float = 0,
    figures: Callable[[Bits], Columns] | None = None,
) -> Selection:
    """Count the calls of a study's variants in each group of samples, on the workers.

    Ranks matter between variants up to `rank_distance` bases apart, so that some between regions
    are counted too. `figures` adds columns to the counts.
    """
    source = CountSource(
        addresses=context.workspace.addresses(study.stores),
        samples=study.stores.n_samples,
        ranges=study.rows_to_count(rank_distance),
        groups={name: pack(members) for name, members in groups.items()},
        hwe_samples=pack(study.samples if hwe_samples is None else hwe_samples),
        figures=figures,
    )
    state = context.compute(Pass("count", source, CountFold()))
    return Selection(study, to_variant_counts(state), groups)


class PairAnalysis(Analysis[DataT]):
    """An analysis of the samples, regions and variants that the usual options choose."""

    study: Study
    groups: dict[str, Flags]
    """The groups of samples that it tells apart. By default, all chosen ones are `all`."""

    @classmethod
    def genotype_inputs(cls, paths: tuple[Folder, ...], options: DataT) -> list[GenotypeInput]:
        """List the job's INPUT, and any further genotypes that --input-b or --pairs names."""
        scan = options.as_scan()
        further = [(path,) for path in further_inputs(scan)]
        return [GenotypeInput(files, scan.reading(), not further) for files in (paths, *further)]

    def choose(self) -> Fingerprints:
        """Open the genotypes, choose the study, and read the analysis's own side files."""
        first, *further = self.genotype_inputs(self.context.paths, self.options)
        store = self.context.open_input(first)
        further_stores = {input.paths[0]: self.context.open_input(input) for input in further}
        self.study = study = Chooser(store, further_stores, self.options.as_scan()).study()
        self.groups = {"all": study.samples}
        notes = Counter[str]()
        for reader in study.stores.readers:
            notes += Counter(reader.description["notes"])
        self.summary = self.summary.replace(
            samples=study.describe_samples(int(study.samples.sum())),
            import_notes=dict(notes),
            warnings=list(study.warnings),
        )
        of_side_files = self.read_side_files()
        groups = fingerprint_of_groups(self.groups)
        return {
            "fingerprint": Fingerprint(study.stores.fingerprint, "genotypes"),
            "samples_fingerprint": Fingerprint(groups, "samples, or its cases and controls,"),
            "lists_fingerprint": Fingerprint(study.fingerprint, "regions or its lists of variants"),
            **of_side_files,
        }

    def read_side_files(self) -> Fingerprints:
        """Read the analysis's own files, which may narrow its `study` and change its `groups`."""
        return {}

    def select(
        self,
        study: Study | None = None,
        hwe_samples: Flags | None = None,
        rank_distance: float = 0,
        figures: Callable[[Bits], Columns] | None = None,
    ) -> Selection:
        """Count the variants in the analysis's groups, or else in all samples of another `study`.

        The arguments are as for `count_variants`. A result that is continued has the counts.
        """
        groups = {"all": study.samples} if study else self.groups
        study = study or self.study
        if counts := self.context.workspace.earlier_counts:
            return Selection(study, counts, groups)
        return count_variants(self.context, study, groups, hwe_samples, rank_distance, figures)

    def pairs(
        self,
        selection: Selection,
        rules: Rules,
        packing: Packing,
        columns: Columns | None = None,
        largest_block: int | None = None,
    ) -> PairSpec:
        """Specify the pairs of the variants that are left, and describe those in the summary.

        `columns` have a value for each counted variant, and reach the workers with each block.
        """
        workspace = self.context.workspace
        earlier = self.context.earlier
        stores = selection.study.stores
        columns = columns or {}
        loci = selection.loci()
        sections = selection.study.sections(loci.row)
        # Workers read a result's table a block at a time, if its variants are in that order.
        is_read_from_table = workspace.is_shared and sections is None
        spec = specify_pairs(
            stores,
            loci,
            rules,
            packing,
            columns={} if is_read_from_table else _columns_to_send(selection, columns),
            sections=sections,
            largest_block=largest_block,
            block_size=earlier.grid["block_size"] if earlier and self.result_class else None,
            reached=selection.take_reaches(rules),
        )
        if not spec.total:
            raise selection.no_pairs(rules)
        self.summary = selection.describe(self.summary, rules)
        self.warn(*selection.named_but_left_out())
        if not workspace.is_shared:
            return spec
        self._save_variants(selection, columns, spec.layout.block_size)
        variants = workspace.names.variants if is_read_from_table else spec.variants
        return replace(spec, addresses=workspace.addresses(stores), variants=variants)

    def _save_variants(self, selection: Selection, columns: Columns, block_size: int) -> None:
        """Write the result's table of variants, and keep its samples for the private folder."""
        workspace = self.context.workspace
        for name, members in selection.groups.items():
            workspace.sample_data[GROUP + name] = pack(members)
        workspace.sample_data[DIPLOID] = selection.call_counts.diploid
        workspace.sample_data[HAPLOID] = selection.call_counts.haploid
        if workspace.is_new or not workspace.earlier_counts:
            with workspace.writing_table(workspace.names.variants) as file:
                write_variants(file, selection, columns, block_size)

    def hits(
        self, measures: Sequence[Measure], top: int | None = None, shown: RowCondition | None = None
    ) -> Hits:
        """Return the fold that fills the hit table, with one of `measures` for each packing."""
        assert self.result_class
        figures = [*measures[0].figures]
        if self.study.region_pairs:
            figures.append("region_pair")
        earlier = self.context.earlier
        table = self.result_class.table(earlier.figures if earlier else figures, top)
        table = table._replace(shown=shown)
        workspace = self.context.workspace
        return (TopK if top else Hits)(measures, table, workspace.folder, workspace.names)

    def amend_manifest(self, manifest: Manifest) -> Manifest:
        """Add the paths of any further inputs to the manifest."""
        # A long queue of jobs must not hold arrays for each one's variants.
        self.study.stores.forget()
        return replace(manifest, input=manifest.input | {"further_paths": self.study.further_paths})


def _columns_to_send(selection: Selection, columns: Columns) -> Columns:
    """Return `columns` for the paired variants alone, with their status."""
    paired = selection.paired
    columns = columns | {"status": selection.status()}
    return {name: column[paired] for name, column in columns.items()}
