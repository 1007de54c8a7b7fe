"""Results whose hits a test chooses. dscan writes them, as the output of an analysis."""

from contextlib import suppress
from dataclasses import replace

import pyarrow as pa
import pytest

import dscan
from dscan.analyses.epistasis.result import EpistasisResult
from dscan.analyses.ld.result import LdResult
from dscan.cluster.connect import ClusterSetup
from dscan.fs import LocalFolder
from dscan.jobs import Analysis, JobPlan
from dscan.jobs.driver import run_jobs
from dscan.jobs.request import Request
from dscan.messages.progress import ignore
from dscan.options import ClusterOptions, Options

_STUDY = {
    "samples": {"used": 495, "cases": 45, "controls": 450},
    "variants": {"used": 200},
}
_OF_KIND = {
    "ld": {"method": "haplotype", "threshold": {"r2": 0.2, "rule": "r2 >= 0.2"}},
    "epistasis": {"method": "chi8", "threshold": {"p": 1e-4, "rule": "p <= 0.0001"}},
}


def ld_hit(a, b, r2, **more):
    """`a` and `b` are a contig and a position."""
    return _labels(a, b) | {"r2": float(r2), "dprime": -1.0} | more


def epistasis_hit(a, b, neglog10_p, **more):
    figures = {"statistic": 5.0 * neglog10_p, "df": 8, "p": 10.0**-neglog10_p}
    counts = {"counts_case": list(range(1, 10)), "counts_control": list(range(90, 0, -10))}
    return _labels(a, b) | figures | {"neglog10_p": float(neglog10_p)} | counts | more


def _labels(a, b):
    """Contigs lie in the store in the order of their names' lengths, and then of their names."""
    return {
        f"{name}_{side}": value
        for side, (contig, pos) in (("a", a), ("b", b))
        for name, value in {
            "index": (len(contig) * 256 + ord(contig[-1])) * 10**9 + pos,
            "chrom": contig,
            "pos": pos,
            "id": f"v{pos}",
            "ref": "A",
            "alt": "G",
        }.items()
    }


def make_result(folder, hits, *, like=None, options=None, input=None, complete=True, **study):
    """With no hits, `like` gives the columns."""
    rows = pa.Table.from_pylist(hits or [like]).slice(0, len(hits))

    class Given(Analysis):
        name = "ld" if "r2" in rows.column_names else "epistasis"
        result_class, uses_gpus = LdResult if name == "ld" else EpistasisResult, False

        def choose(self):
            described = _STUDY | _OF_KIND[self.name] | study
            self.summary = self.result_class.study_class.from_json(described)
            return {}

        def plan(self):
            self.table = self.result_class.table(rows.column_names[12:])
            workspace = self.context.workspace
            with workspace.writing_table(workspace.names.variants):
                return JobPlan([], self.table)

        def amend_manifest(self, begun):
            own = {"alpha": 0.05} | (options or {})
            return replace(begun, options=own, input=begun.input | (input or {}), pairs_tested=1000)

        def run(self, execution):
            table, done = rows.cast(self.table.schema), 1000 if complete else 255
            execution.write_hit_table(table, pairs_done=done)
            if not complete:
                raise KeyboardInterrupt
            return {}

    source, output = LocalFolder(folder.parent / "one.zarr"), LocalFolder(folder)
    request = Request(analysis=Given, paths=(source,), output=output, options=Options())
    with suppress(KeyboardInterrupt), pytest.MonkeyPatch.context() as patch:
        patch.setattr("dscan.results.parts.PART_ROWS", 1 + len(hits) // 3)
        run_jobs([request], ClusterSetup(None, ClusterOptions()), ignore)
    return dscan.open_result(folder)
