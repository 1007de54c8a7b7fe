"""Plans, dry runs and memory budgets."""

import numpy as np
import pyarrow.parquet as pq
import pytest
from distributed import Client

import dscan
from dscan import InputError
from dscan.machine.memory import BASE_BYTES, Needs
from tests.helpers import run, snapshot
from tests.studies import make_study


@pytest.fixture
def bed(tmp_path):
    return make_study(1, 200, missing=0, contigs=("1", "2")).write_bed(tmp_path / "in.bed")


def as_rows(frame):
    ordered = frame.sort_values(["index_a", "index_b"])
    return {
        name: [np.asarray(cell).tolist() for cell in column] for name, column in ordered.items()
    }


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("epistasis", {"max_p": 0.3, "ld_width": 5}),
        ("ld", {"min_r2": 0, "window_variants": 20}),
        ("ld", {"min_r2": 0, "region": "2", "region_b": "1"}),
    ],
)
def test_a_plan_gives_the_rows_of_the_scan(tmp_path, bed, block_size, kind, options):
    block_size(16)
    result = getattr(dscan, kind)(bed, tmp_path / "out", **options)
    plan = dscan.plan(kind, bed, partitions=7, **options)
    frame, parts = plan.to_dask(), plan.partitions
    assert frame.npartitions == len(parts) == 7
    assert parts.pairs.sum() == plan.pairs_tested == result.info()["pairs_tested"]
    assert as_rows(frame.compute()) == as_rows(result.to_pandas())
    assert as_rows(result.to_dask().compute()) == as_rows(result.to_pandas())
    assert frame.dtypes.equals(frame.compute().dtypes)
    for name, lazy in [("planned", frame), ("scanned", result.to_dask())]:
        lazy.to_parquet(tmp_path / name, write_index=False)
        assert len(pq.read_table(tmp_path / name)) == result.info()["hits"]
    for number, part in parts.iterrows():
        hits = frame.partitions[number].compute()
        assert hits.index_a.between(part.first_index_a, part.last_index_a).all()
        assert hits.index_b.between(part.first_index_b, part.last_index_b).all()
        assert len(hits) == part.pairs or kind == "epistasis"


def test_a_plans_graph_is_bounded_and_runs_on_a_cluster(rig, long_study, block_size):
    rig.scheduler()
    rig.workers(2)
    with Client(rig.address):
        plan = dscan.plan("ld", long_study.store, min_r2=long_study.MIN_R2, partitions=8)
        assert plan.to_dask().index_b.sum().compute() == np.sum(long_study.rows["index_b"])
    block_size(16)
    plan = dscan.plan("ld", long_study.store)
    assert plan.partitions.tiles.sum() > 1_000_000
    assert plan.partitions.tiles.max() < 2.5 * plan.partitions.tiles.min()
    # One task holds the plan. With pandas 2, Dask adds a fifth to each partition to convert text.
    assert len(plan.to_dask().dask) <= 1 + 5 * 256


def test_a_plan_checks_its_options(bed):
    with pytest.raises(InputError, match="epistasis, ld"):
        dscan.plan("LD", bed)
    with pytest.raises(InputError, match="no option 'overwrite'"):
        dscan.plan("ld", bed, overwrite=True)


def test_a_dry_run_projects_the_output_and_keeps_nothing(tmp_path, long_study):
    out, options = tmp_path / "new" / "out", {"min_r2": 0.15}
    projection = dscan.ld(long_study.bed, out, dry_run=True, **options)
    assert not list(tmp_path.iterdir())
    info = dscan.ld(long_study.store, out, **options).info()
    assert projection.pairs_left == projection.pairs_tested == info["pairs_tested"]
    assert projection.hits == pytest.approx(info["hits"], rel=0.35)
    written = sum(part.stat().st_size for part in out.glob("*.parquet"))
    assert projection.bytes == pytest.approx(written, rel=0.5)
    assert projection.seconds > 0

    before = snapshot(tmp_path)
    assert dscan.ld(long_study.store, out, dry_run=True, **options).pairs_left == 0
    done = run(*long_study.command(out, "--dry-run", "--overwrite", "--quiet"))
    for label in ["Pairs", "Time", "Memory", "Output"]:
        assert f"  {label}  " in done.stdout
    assert snapshot(tmp_path) == before


@pytest.mark.parametrize("seed", range(50))
def test_a_budget_stays_within_its_memory(seed):
    rng = np.random.default_rng(seed)
    thread, block, blocks, panel, threads = (int(10**x) for x in rng.uniform(0, [9, 8, 4, 2, 2]))
    needs = Needs(thread=thread, block=block, blocks=blocks, panel=min(panel, blocks))
    memory = int(needs.least * 10 ** rng.choice([0, rng.uniform(0, 2)]))
    budget = needs.fit(threads, memory)
    assert BASE_BYTES < budget.total <= memory
    assert 1 <= budget.threads <= threads
    assert 1 <= budget.height <= needs.panel
    assert budget.cache >= min(blocks, budget.height + budget.threads) * block
    with pytest.raises(InputError, match="--memory"):
        needs.fit(threads, needs.least - 1)


def test_a_worker_that_is_short_of_memory_uses_fewer_threads(tmp_path, bed, caplog):
    expected = dscan.ld(bed, tmp_path / "roomy").to_arrow()
    result = dscan.ld(bed, tmp_path / "tight", threads=8, memory="480MB")
    assert result.to_arrow().equals(expected)
    assert result.info()["workers"][0]["threads"] == 2
    assert "has memory for 2 threads of its 8" in caplog.text


def test_a_dry_run_leaves_the_import_of_a_run_that_starts_beside_it(tmp_path, bed):
    def start_the_real_one(progress):
        if progress.stage == "count" and not imports:
            with pytest.raises(KeyboardInterrupt):
                dscan.ld(bed, tmp_path / "out", progress=interrupt_scanning)
            imports.extend(tmp_path.glob("out.private/input-*"))

    def interrupt_scanning(progress):
        if progress.stage == "scan":
            raise KeyboardInterrupt

    imports = []
    dscan.ld(bed, tmp_path / "out", dry_run=True, progress=start_the_real_one)
    assert sorted(path.exists() for path in imports) == [False, True]
