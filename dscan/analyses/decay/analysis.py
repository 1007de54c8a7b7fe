"""A pass over the LD pairs of each group of samples, which adds up their r2 by distance."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from dscan.analyses.decay.result import (
    DecayCurve,
    DecayGroup,
    DecaySummary,
    LdDecay,
    describe_groups,
)
from dscan.analyses.ld.measure import R2
from dscan.analyses.ld.pairs import ld_pairs
from dscan.arrays import Columns, Flags, Floats, Ints
from dscan.engine import Pairs, PairSpec, Pass, SumByKey
from dscan.fs.targets import PICTURES, check_picture_name
from dscan.jobs import Execution, Fingerprint, Fingerprints, JobPlan, PairAnalysis
from dscan.kernels import Screen
from dscan.messages.errors import InputError
from dscan.options import DecayOptions, LdOptions
from dscan.results.log import State
from dscan.results.manifest import Manifest
from dscan.results.records import Json
from dscan.results.summary import SummaryRows
from dscan.study import NoPairs, Study, bases
from dscan.tables import lists

_FORMATS_WITHOUT_POSITIONS = ("raw", "gametes", "boost", "chi8")
_OTHER_TABLES = (".csv", ".parquet", ".xlsx")


@dataclass(eq=False)
class SumByDistance(SumByKey):
    """Bins of `width` bases from 0 to `window`. As in NumPy's histogram, the last has both ends."""

    measure: R2
    window: int
    width: int

    def screen(self, packing: int) -> Screen:
        return self.measure.screen()

    def values(self, pairs: Pairs) -> tuple[Ints, dict[str, Floats]]:
        """Return each pair's bin, its r2, and its r2 less what chance gives in so many samples."""
        r2, n = self.measure.r2(pairs.counts)
        bins = np.minimum(pairs.b.position - pairs.a.position, self.window - 1) // self.width
        return bins, {"r2": r2, "adjusted": r2 - (1 - r2) / np.where(n > 2, n - 2, np.nan)}

    def curve(self, state: Columns) -> DecayCurve:
        """Turn the sums of a finished pass into the means of each bin that holds a pair."""
        bins, pairs, r2 = self.totals(state, "r2")
        _, adjusted_pairs, adjusted = self.totals(state, "adjusted")
        columns = {
            "distance_from": bins * self.width,
            "distance_to": np.minimum((bins + 1) * self.width, self.window),
            "pairs": pairs,
            "mean_r2": r2 / np.maximum(pairs, 1),
            "mean_r2_adjusted": adjusted / np.where(adjusted_pairs, adjusted_pairs, np.nan),
        }
        return DecayCurve(**{name: column[pairs > 0].tolist() for name, column in columns.items()})


@dataclass(frozen=True)
class _PlannedGroup:
    spec: PairSpec
    fold: SumByDistance
    summary: DecayGroup


class Decay(PairAnalysis[DecayOptions]):
    """`dscan ld-decay`."""

    name = "ld-decay"
    options_class = DecayOptions
    summary_class = DecaySummary
    summary: DecaySummary
    output_starts = (rb"group\tmethod\tsamples\tdistance_from\t",)
    keeps_every_pair = True

    @classmethod
    def files(cls, output: Path | None, options: DecayOptions) -> list[Path]:
        """List the table, and then the picture."""
        picture = Path(options.plot) if options.plot else None
        if output:
            if output.suffix.lower() in PICTURES:
                raise InputError(
                    f"{output} would be the table. Name a .tsv, and give this to --plot."
                )
            if output.suffix.lower() in _OTHER_TABLES:
                raise InputError(f"The table is text with tabs. Name a .tsv, not {output.name}.")
            stem = output.name.removesuffix(".gz").removesuffix(".tsv").removesuffix(".txt")
            picture = picture or output.with_name(f"{stem}.png")
        if picture:
            check_picture_name(picture)
        return [path for path in (output, picture) if path]

    def choose(self) -> Fingerprints:
        """Check the width of the bins, and then choose the study as usual."""
        width = bases(self.options.bin_kb)
        if width != int(width):
            raise InputError(
                f"--bin-kb {self.options.bin_kb:g} is no whole number of bases. Round it."
            )
        return super().choose()

    def read_side_files(self) -> Fingerprints:
        """Read the groups of samples, each of which gets a curve."""
        self.groups, warnings = _read_groups(self.study, self.options)
        self.warn(*warnings)
        if self.study.stores.first.description["source"]["format"] in _FORMATS_WITHOUT_POSITIONS:
            self.warn("The input has no positions, so distances count its columns, not bases.")
        return {"group_names": Fingerprint("\t".join(self.groups), "groups")}

    def plan(self) -> JobPlan:
        """Plan a pass for each group that has pairs, all with one method."""
        scan = self.options.as_scan()
        planned = {name: group for name in self.groups if (group := self._plan_group(name, scan))}
        # Curves are for comparing, so one group without phase decides for all.
        if len({group.summary.method for group in planned.values()}) > 1:
            as_genotypes = replace(scan, method="genotype")
            for name in [name for name in planned if planned[name].summary.method != "genotype"]:
                if group := self._plan_group(name, as_genotypes):
                    planned[name] = group
                else:
                    del planned[name]
        if not planned:
            raise NoPairs("No group has a pair of variants to average. Relax the options.")
        self._planned = planned
        self.summary = self.summary.replace(
            groups={name: planned[name].summary for name in planned}
        )
        groups = enumerate(planned.values())
        return JobPlan([Pass("decay", group.spec, group.fold, number) for number, group in groups])

    def _plan_group(self, name: str, options: LdOptions) -> _PlannedGroup | None:
        """Specify the pairs of one group of samples, or warn that it has none."""
        members = self.groups[name]
        try:
            spec, method, _ = ld_pairs(self, self.study.narrowed(members), options)
        except NoPairs as error:
            if len(self.groups) == 1:
                raise
            self.warn(f"The group {name!r} has no curve. {error}")
            return None
        window = math.floor(bases(self.options.window_kb))
        fold = SumByDistance(R2(method, 0.0), window, int(bases(self.options.bin_kb)))
        summary = DecayGroup(
            method=self.summary.method,
            method_reason=self.summary.method_reason,
            method_description=self.summary.method_description or "",
            variants=self.summary.variants,
            import_notes=self.summary.import_notes,
            samples=int(members.sum()),
        )
        return _PlannedGroup(spec, fold, summary)

    def run(self, execution: Execution) -> Json:
        """Find each group's curve, and write the table and the picture."""
        groups = {}
        for (name, group), pass_ in zip(self._planned.items(), execution.passes, strict=True):
            curve = group.fold.curve(execution.run(pass_))
            groups[name] = group.summary.replace(bins=curve).to_json()
        findings = {"groups": groups}
        decay = self.open(findings)
        for path in self.context.files:
            decay.write(execution.draft(path))
        return findings

    def open(self, findings: Json) -> LdDecay:
        return LdDecay(str(self.context.paths[0]), findings["groups"], self.context.files)

    def describe(self, manifest: Manifest, state: State) -> SummaryRows:
        return describe_groups(str(self.context.paths[0]), self.summary.groups)


def _read_groups(study: Study, options: DecayOptions) -> tuple[dict[str, Flags], list[str]]:
    """Return each group's chosen samples, and warnings."""
    if not options.groups:
        return {"all": study.samples}, []
    path = Path(options.groups)
    samples = study.stores.first.samples
    warnings = []
    if options.group:
        groups = lists.named_groups(options.groups, options.group, options.groups_name, samples)
    else:
        table = lists.all_groups(options.groups, options.groups_name, "--groups-name", samples)
        groups = {name: table.codes == code for code, name in enumerate(table.names)}
        if without := int(np.count_nonzero(study.samples & (table.codes < 0))):
            warnings.append(f"{path.name} gives no group to {without:,} of the samples.")
    chosen = {name: members & study.samples for name, members in groups.items()}
    chosen = {name: members for name, members in chosen.items() if members.any()}
    if not chosen:
        raise InputError(f"No sample of those chosen is in a group of {path}. Choose others.")
    if options.group:
        warnings += [f"No chosen sample is in {name!r}." for name in groups if name not in chosen]
    return chosen, warnings
