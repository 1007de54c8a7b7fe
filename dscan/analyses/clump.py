"""`dscan clump`: each significant variant, best first, takes in its neighbours that are in LD."""

import hashlib
import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pyarrow as pa

from dscan.analyses.tool import Tool, label_columns, table_of, with_picture
from dscan.analyses.tool_tables import Clumps
from dscan.arrays import Flags, Ints, pack
from dscan.engine import Edges, Pairs, Pass, specify_pairs
from dscan.jobs import Execution, Fingerprint, Fingerprints, JobPlan
from dscan.kernels import GenotypePacking, Screen
from dscan.messages.display import counted, listing
from dscan.messages.errors import InputError
from dscan.options import ClumpOptions
from dscan.results.arrow import from_text
from dscan.results.text import Column, each_value, plink_layout, write_table
from dscan.stats.linkage import by_maximum_likelihood
from dscan.study import PairRule, bases
from dscan.study.matching import find_rows, names_in, without_strangers
from dscan.tables.escaping import join_names
from dscan.tables.summary_statistics import read_statistics

# The columns that count a clump's variants, and the p-values between them.
_BINS, _LIMITS = ("NSIG", "S05", "S01", "S001", "S0001"), np.abs(np.log10([0.05, 0.01, 1e-3, 1e-4]))


@dataclass(eq=False)
class _Links(Edges):
    min_r2: float

    def screen(self, packing: int) -> Screen:
        return Screen("r2_ml", self.min_r2)

    def are_linked(self, pairs: Pairs) -> Flags:
        return by_maximum_likelihood(pairs.counts[:, 0])["r2"] > self.min_r2 * (1 + 2.0**-44)


class Clump(Tool[ClumpOptions]):
    name, options_class, table_class = "clump", ClumpOptions, Clumps
    output_starts = (rb" CHR +F +SNP +BP +P +TOTAL ",)

    @classmethod
    def has_gpu_pass(cls, options: ClumpOptions) -> bool:
        return options.min_r2 > 0

    @classmethod
    def files(cls, output: Path | None, options: ClumpOptions) -> list[Path]:
        if not options.stats:
            raise InputError("Clumping needs summary statistics. Give --stats FILE.")
        return with_picture([output] if output else [], options.plot)

    def read_side_files(self) -> Fingerprints:
        options, stores, path = self.options, self.study.stores, Path(self.options.stats or "")
        table = read_statistics(path, "neglog10_p", options.id_column, options.p_column)
        rows = without_strangers(stores, table, find_rows(stores, table))
        strength = table["neglog10_p"]
        if rows.max() < 0:
            raise InputError(
                f"No variant of {path} is in the genotypes. Its first is "
                f"{names_in(table, np.array([0]))[0]}, and theirs "
                f"{stores.names(np.array([0]))[0]}. Give files with the same IDs or genome build."
            )
        self._strength = np.full(stores.n_variants, np.nan)
        np.fmax.at(self._strength, rows[rows >= 0], strength[rows >= 0])
        if len(lost := np.flatnonzero((rows < 0) & (strength >= _strength(options.p1)))):
            names = listing(names_in(table, lost[np.argsort(-strength[lost], kind="stable")]), 10)
            self.warn(
                f"The genotypes lack {counted(len(lost), 'significant variant')} of {path.name}, "
                f"which no clump has: {names}."
            )
        if len(known := np.flatnonzero(self._strength >= 0)):
            self.study = self.study.only(known) if self.study.holds(known).any() else self.study
        digest = hashlib.sha256(self._strength.tobytes()).hexdigest()
        return {"stats_fingerprint": Fingerprint(digest, "summary statistics")}

    def plan(self) -> JobPlan:
        options, selection, stores = (
            self.options,
            self.usable_variants(keeps_monomorphic=True),
            self.study.stores,
        )
        loci = self.describe_variants(
            selection,
            f"ml r2 above {options.min_r2:g}, less than {options.window_kb:g} kb from the lead",
        )
        is_lead = self._strength[loci.row] >= _strength(options.p1)
        self._leads = loci.row[is_lead]
        self.summary = self.summary.replace(significant=int(is_lead.sum()))
        is_lost = ~selection.listed & (self._strength[selection.rows] >= _strength(options.p1))
        if len(lost := selection.rows[is_lost]):
            self.warn(
                f"No clump has {counted(len(lost), 'significant variant')} that the filters leave "
                f"out: {listing(stores.names(lost), 10)}."
            )
        rule = PairRule(
            a=stores.span(0),
            b=stores.span(0),
            window_bases=math.ceil(min(bases(options.window_kb), 1e12)) - 1,
        )
        rules = tuple(replace(rule, sections=(0, section)) for section in (0, 1))
        sections, packing = (
            [np.flatnonzero(is_lead), np.flatnonzero(~is_lead)],
            GenotypePacking((pack(self.study.samples),)),
        )
        source = specify_pairs(
            stores, loci._replace(record=loci.row), rules, packing, sections=sections
        )
        return JobPlan([Pass("clump", source, _Links(options.min_r2))] * bool(source.total))

    def make_rows(self, execution: Execution) -> pa.Table:
        links, strength, stores = (
            execution.run(execution.passes[0]) if execution.passes else {},
            self._strength,
            self.study.stores,
        )
        a, b = (links.get(side, np.empty(0, np.int64)) for side in "ab")
        ends, partners = np.concatenate([a, b]), np.concatenate([b, a])
        order = np.lexsort([partners, ends])
        ends, partners = ends[order], partners[order]
        is_free, clumps = np.ones(len(strength), np.bool_), dict[int, Ints]()
        for lead in self._leads[np.argsort(-strength[self._leads], kind="stable")].tolist():
            if is_free[lead]:
                near = partners[slice(*ends.searchsorted([lead, lead + 1]))]
                clumps[lead] = near[is_free[near]]
                is_free[near] = is_free[lead] = False
        leads = np.array([*clumps], np.int64)
        counts = np.reshape(
            [
                np.bincount(_LIMITS.searchsorted(strength[own]), minlength=len(_BINS))
                for own in clumps.values()
            ],
            (-1, len(_BINS)),
        ).astype(np.int64)
        named = np.flatnonzero(
            ~is_free & (strength >= min(map(_strength, (self.options.p1, self.options.p2))))
        )
        names = dict(zip(named.tolist(), stores.names(named), strict=True))
        listed = (
            own[strength[own] > _strength(self.options.p2) * (1 + 2e-14)].tolist()
            for own in clumps.values()
        )
        where = label_columns(stores, leads, ("CHR", "BP", "SNP"))
        return table_of(
            {
                "CHR": where["CHR"],
                "SNP": from_text([*map(names.__getitem__, clumps)]),
                "BP": where["BP"],
                "P": 10.0 ** -strength[leads],
                "TOTAL": counts.sum(axis=1),
            }
            | dict(zip(_BINS, counts.T, strict=True))
            | {
                "SP2": from_text([join_names([names[row] for row in own], ",") for own in listed]),
                "neglog10_p": strength[leads],
                "index": leads,
            }
        )

    def write(self, rows: pa.Table, drafts: Sequence[Path]) -> None:
        columns = {
            "CHR": Column("CHR", 4),
            # PLINK numbers the files of statistics, of which dscan takes one.
            "index": Column("F", 4, each_value(lambda _: "1")),
            "SNP": Column("SNP", 12),
            "BP": Column("BP", 10),
            "neglog10_p": Column("P", 10, each_value(_spelt)),
            "TOTAL": Column("TOTAL", 8),
            **{name: Column(name, 6) for name in _BINS},
            "SP2": Column("SP2", format=each_value(_with_file_numbers), list_separator=","),
        }
        write_table(drafts[0], rows, plink_layout(columns))


def _with_file_numbers(members: str) -> str:
    """Spell a clump's members as PLINK does, each with the number of its file of statistics."""
    return members.replace(",", "(1),") + "(1)" if members else "NONE"


def _strength(p: float) -> float:
    """As the file's are worked out, and a little less, so that the same p reaches it."""
    return -math.log10(p) * (1 - 1e-14) if p else math.inf


def _spelt(strength: float) -> str:
    """p to three digits, however small."""
    if strength < 300 or strength == math.inf:
        return f"{10**-strength:.3g}"
    power, rest = divmod(-strength, 1)
    return f"{10**rest:.3g}e{power:.0f}"
