"""A pass over the LD pairs of each group of samples, which adds up their r2 by distance."""

import math
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from dscan.analyses.decay.result import LdDecay, describe_groups
from dscan.analyses.ld.analysis import R2, ld_pairs
from dscan.arrays import Columns, Flags, Floats, Ints
from dscan.engine import Pairs, Pass, SumByKey
from dscan.fs.targets import PICTURES, check_picture_name
from dscan.jobs import PairAnalysis
from dscan.kernels import Screen
from dscan.messages.errors import InputError
from dscan.options import DecayOptions, LdOptions
from dscan.results.log import State
from dscan.results.manifest import Manifest
from dscan.results.summary import Info
from dscan.study import NoPairs, Study, bases
from dscan.tables import lists

_WITHOUT_POSITIONS = ("raw", "gametes", "boost", "chi8")
_OTHER_TABLES = (".csv", ".parquet", ".xlsx")
_OF_A_GROUP = ("method", "method_reason", "method_description", "variants", "import_notes")


@dataclass(eq=False)
class ByDistance(SumByKey):
    """Bins of `width` bases from 0 to `window`. As in NumPy's histogram, the last has both ends."""

    measure: R2
    window: int
    width: int

    def screen(self, packing: int) -> Screen:
        return self.measure.screen()

    def values(self, pairs: Pairs) -> tuple[Ints, dict[str, Floats]]:
        r2, n = self.measure.r2(pairs.counts)
        bins = np.minimum(pairs.b.position - pairs.a.position, self.window - 1) // self.width
        return bins, {"r2": r2, "adjusted": r2 - (1 - r2) / np.where(n > 2, n - 2, np.nan)}

    def means(self, state: Columns) -> Columns:
        """A row for each bin that holds a pair."""
        (bins, pairs, r2), (_, count, adjusted) = (
            self.totals(state, n) for n in ("r2", "adjusted")
        )
        columns = {
            "distance_from": bins * self.width,
            "distance_to": np.minimum((bins + 1) * self.width, self.window),
            "pairs": pairs,
            "mean_r2": r2 / np.maximum(pairs, 1),
            "mean_r2_adjusted": adjusted / np.where(count, count, np.nan),
        }
        return {name: column[pairs > 0] for name, column in columns.items()}


class Decay(PairAnalysis[DecayOptions]):
    name, options_class = "ld-decay", DecayOptions
    output_starts = (rb"group\tmethod\tsamples\tdistance_from\t",)
    keeps_every_pair = True

    @classmethod
    def files(cls, output: Path | None, options: DecayOptions) -> list[Path]:
        """The table, and then the picture."""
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

    def choose(self) -> None:
        if (width := bases(self.options.bin_kb)) != int(width):
            raise InputError(
                f"--bin-kb {self.options.bin_kb:g} is no whole number of bases. Round it."
            )
        super().choose()
        groups, warnings = _groups(self.study, self.options)
        self.use_groups(groups)
        self.fingerprints["group_names"] = "\t".join(groups), "groups"
        self.warn(*warnings)
        if self.study.stores.first.description["source"]["format"] in _WITHOUT_POSITIONS:
            self.warn("The input has no positions, so distances count its columns, not bases.")

    def plan(self) -> list[Pass]:
        scan, passes, groups = self.options.as_scan(), dict[str, Pass](), dict[str, Info]()
        bins = math.floor(bases(self.options.window_kb)), int(bases(self.options.bin_kb))

        def plan_group(name: str, options: LdOptions) -> None:
            try:
                source, method = ld_pairs(self, self.study.narrowed(self.groups[name]), options)
            except NoPairs as error:
                if len(self.groups) == 1:
                    raise
                passes.pop(name, None)
                self.warn(f"The group {name!r} has no curve. {error}")
            else:
                passes[name] = Pass("decay", source, ByDistance(R2(method, 0.0), *bins))
                groups[name] = {key: self.description[key] for key in _OF_A_GROUP}
                groups[name]["samples"] = int(self.groups[name].sum())

        for name in self.groups:
            plan_group(name, scan)
        # Curves are for comparing, so one group without phase decides for all.
        if len({group["method"] for group in groups.values()}) > 1:
            for name in [name for name, group in groups.items() if group["method"] != "genotype"]:
                plan_group(name, replace(scan, method="genotype"))
        if not passes:
            raise NoPairs("No group has a pair of variants to average. Relax the options.")
        self.description["groups"] = {name: groups[name] for name in passes}
        return [*passes.values()]

    def run(self, passes: list[Pass]) -> Info:
        groups = {}
        for (name, group), one in zip(self.description["groups"].items(), passes, strict=True):
            assert isinstance(one.fold, ByDistance)
            bins = one.fold.means(self.job.run(one))
            groups[name] = group | {"bins": {key: column.tolist() for key, column in bins.items()}}
        decay = self.open({"groups": groups})
        for path in self.job.files:
            decay.write(self.job.draft(path))
        return {"groups": groups}

    def open(self, summary: Info) -> LdDecay:
        return LdDecay(str(self.job.request.input), summary["groups"], self.job.files)

    def describe(self, manifest: Manifest, state: State) -> list[tuple[str, str]]:
        return describe_groups(manifest.input["path"], manifest.study["groups"])


def _groups(study: Study, options: DecayOptions) -> tuple[dict[str, Flags], list[str]]:
    """Each group's samples, and warnings."""
    if not options.groups:
        return {"all": study.samples}, []
    path, samples, column = Path(options.groups), study.stores.first.samples, options.groups_name
    warnings = []
    if options.group:
        groups = lists.named_groups(path, options.group, column, samples)
    else:
        found = lists.all_groups(path, column, "--groups-name", samples)
        groups = {name: found.codes == code for code, name in enumerate(found.names)}
        if without := int(np.count_nonzero(study.samples & (found.codes < 0))):
            warnings.append(f"{path.name} gives no group to {without:,} of the samples.")
    left = {name: flags & study.samples for name, flags in groups.items()}
    if not (left := {name: flags for name, flags in left.items() if flags.any()}):
        raise InputError(f"No sample of those chosen is in a group of {path}. Choose others.")
    if options.group:
        warnings += [f"No chosen sample is in {name!r}." for name in groups if name not in left]
    return left, warnings
