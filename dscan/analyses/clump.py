"""`dscan clump`: each significant variant, best first, takes in its neighbours that are in LD."""

import hashlib
import math
from collections.abc import Sequence
from itertools import pairwise
from pathlib import Path

import numpy as np
import pyarrow as pa

from dscan.analyses.clumping import NO_TURN, Clumping
from dscan.analyses.tool import Tool, label_columns, table_of, with_picture
from dscan.analyses.tool_tables import Clumps
from dscan.arrays import Ints
from dscan.arrow import from_text, whole
from dscan.jobs import Execution, Fingerprint, Fingerprints, JobPlan
from dscan.messages.display import counted, listing
from dscan.messages.errors import InputError
from dscan.options import ClumpOptions
from dscan.results.text import Column, each_value, plink_layout, write_table
from dscan.study.association import match_p
from dscan.study.identity import entry_names
from dscan.study.variant_index import VariantIndex
from dscan.tables.escaping import join_names

# The columns that count a clump's members, and -log10 of the p-values between those columns.
_BINS = ("NSIG", "S05", "S01", "S001", "S0001")
_BIN_EDGES = np.abs(np.log10([0.05, 0.01, 1e-3, 1e-4]))


class Clump(Tool[ClumpOptions]):
    """`dscan clump`."""

    name = "clump"
    options_class = ClumpOptions
    table_class = Clumps
    output_starts = (rb" CHR +F +SNP +BP +P +TOTAL ",)

    @classmethod
    def has_gpu_pass(cls, options: ClumpOptions) -> bool:
        return options.min_r2 > 0

    @classmethod
    def files(cls, output: Path | None, options: ClumpOptions) -> list[Path]:
        """List the table and any picture, and refuse a job without statistics."""
        if not options.stats:
            raise InputError("Clumping needs summary statistics. Give --stats FILE.")
        return with_picture([output] if output else [], options.plot)

    def read_side_files(self) -> Fingerprints:
        """Read each variant's p, and narrow the study to the variants that have one."""
        options = self.options
        stores = self.study.stores
        path = Path(options.stats or "")
        matched = match_p(VariantIndex.of_store(stores.first), options)
        self._neglog10_p, table, is_absent, columns, warnings = matched
        neglog10_p = whole(table["neglog10_p"])
        if is_absent.all():
            raise InputError(
                f"No variant of {path} is in the genotypes. Its first is "
                f"{entry_names(table, np.array([0]))[0]}, and theirs "
                f"{stores.names(np.array([0]))[0]}. Give files with the same IDs or genome build, "
                "or name another --id-column. " + " ".join(warnings)
            )
        self.summary = self.summary.replace(stats_columns=columns)
        self.warn(*warnings)
        absent = np.flatnonzero(is_absent & (neglog10_p >= _neglog10_limit(options.p1)))
        if len(absent):
            best_first = absent[np.argsort(-neglog10_p[absent], kind="stable")]
            self.warn(
                f"The genotypes lack {counted(len(absent), 'significant variant')} of {path.name}, "
                f"which no clump has: {listing(entry_names(table, best_first), 10)}."
            )
        with_p = np.flatnonzero(self._neglog10_p >= 0)
        if len(with_p) and self.study.holds(with_p).any():
            self.study = self.study.only(with_p)
        digest = hashlib.sha256(self._neglog10_p.tobytes()).hexdigest()
        return {"stats_fingerprint": Fingerprint(digest, "summary statistics")}

    def plan(self) -> JobPlan:
        """Choose the variants, order the significant ones by p, and plan their pass."""
        options = self.options
        selection = self.usable_variants(keeps_monomorphic=True)
        loci = self.describe_variants(
            selection,
            f"ml r2 above {options.min_r2:g}, less than {options.window_kb:g} kb from the lead",
        )
        is_significant = self._neglog10_p >= _neglog10_limit(options.p1)
        leads = np.flatnonzero(is_significant[loci.row])
        self._leads = leads[np.argsort(-self._neglog10_p[loci.row[leads]], kind="stable")]
        self._listed = loci.row
        self.summary = self.summary.replace(significant=len(leads))
        left_out = selection.rows[~selection.paired & is_significant[selection.rows]]
        if len(left_out):
            self.warn(
                f"No clump has {counted(len(left_out), 'significant variant')} that the filters "
                f"leave out: {listing(self.study.stores.names(left_out), 10)}."
            )
        memory = self.context.memory_limit
        self._clumping = Clumping(
            self.study, loci, self._leads, options.min_r2, options.window_kb, memory
        )
        return JobPlan(self._clumping.passes)

    def make_rows(self, execution: Execution) -> pa.Table:
        """Find the clumps, and return a row for each, in order of p."""
        taken_in_turn = self._clumping.clumps(execution.run)
        lead_turns = np.flatnonzero(taken_in_turn[self._leads] == NO_TURN)
        leads = self._listed[self._leads[lead_turns]]
        is_member = taken_in_turn != NO_TURN
        members = self._listed[is_member]
        clumps = lead_turns.searchsorted(taken_in_turn[is_member])
        counts = np.zeros((len(_BINS), len(leads)), np.int64)
        np.add.at(counts, (_BIN_EDGES.searchsorted(self._neglog10_p[members]), clumps), 1)
        labels = label_columns(self.study.stores, leads, ("CHR", "BP", "SNP"))
        lead_names, member_lists = self._name_variants(leads, members, clumps)
        return table_of(
            {
                "CHR": labels["CHR"],
                "SNP": from_text(lead_names),
                "BP": labels["BP"],
                "P": 10.0 ** -self._neglog10_p[leads],
                "TOTAL": counts.sum(axis=0),
                **dict(zip(_BINS, counts, strict=True)),
                "SP2": from_text(member_lists),
                "neglog10_p": self._neglog10_p[leads],
                "index": leads,
            }
        )

    def _name_variants(
        self, leads: Ints, members: Ints, clumps: Ints
    ) -> tuple[list[str], list[str]]:
        """Return the name of each clump's lead, and the list of its members below --p2.

        `leads` and `members` are rows, and `clumps` has the number of each member's clump.
        """
        lead_limit = _neglog10_limit(self.options.p1)
        member_limit = _neglog10_limit(self.options.p2)
        rows = np.sort(np.concatenate([leads, members]))
        rows = rows[self._neglog10_p[rows] >= min(lead_limit, member_limit)]
        names = dict(zip(rows.tolist(), self.study.stores.names(rows), strict=True))
        # Unlike a lead's, a member's p must be strictly below its limit.
        is_named = self._neglog10_p[members] > member_limit * (1 + 2e-14)
        by_clump = members[is_named][np.argsort(clumps[is_named], kind="stable")]
        member_names = [names[row] for row in by_clump.tolist()]
        ends = np.bincount(clumps[is_named], minlength=len(leads)).cumsum().tolist()
        lists = [join_names(member_names[start:stop], ",") for start, stop in pairwise([0, *ends])]
        return [names[row] for row in leads.tolist()], lists

    def write(self, rows: pa.Table, drafts: Sequence[Path]) -> None:
        """Write the clumps as PLINK 1.9's .clumped."""
        columns = {
            "CHR": Column("CHR", 4),
            # PLINK numbers the files of statistics, of which dscan takes one.
            "index": Column("F", 4, each_value(lambda _: "1")),
            "SNP": Column("SNP", 12),
            "BP": Column("BP", 10),
            "neglog10_p": Column("P", 10, each_value(_format_p)),
            "TOTAL": Column("TOTAL", 8),
            **{name: Column(name, 6) for name in _BINS},
            "SP2": Column("SP2", format=each_value(_with_file_numbers), list_separator=","),
        }
        write_table(drafts[0], rows, plink_layout(columns))


def _with_file_numbers(members: str) -> str:
    """Spell a clump's members as PLINK does, each with the number of its file of statistics."""
    return members.replace(",", "(1),") + "(1)" if members else "NONE"


def _neglog10_limit(p: float) -> float:
    """Return a little less than -log10 p, so that an equal p reaches it despite any rounding."""
    return -math.log10(p) * (1 - 1e-14) if p else math.inf


def _format_p(neglog10_p: float) -> str:
    """Spell p to three digits, however small it is."""
    if neglog10_p < 300 or neglog10_p == math.inf:
        return f"{10**-neglog10_p:.3g}"
    exponent, fraction = divmod(-neglog10_p, 1)
    return f"{10**fraction:.3g}e{exponent:.0f}"
