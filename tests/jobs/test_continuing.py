"""Running again, interrupting, and taking over."""

import itertools
from concurrent.futures import ThreadPoolExecutor, wait

import pandas as pd
import pytest

import dscan
from dscan import DscanError, InputError
from dscan.fs import LocalFolder
from dscan.fs.lock import locked
from dscan.jobs import inputs
from dscan.results import log
from dscan.results import manifest as manifests
from dscan.results.commit import Committer
from tests.helpers import snapshot
from tests.studies import make_study


@pytest.fixture
def bed(tmp_path):
    return make_study(1, 100).write_bed(tmp_path / "in.bed")


@pytest.fixture
def expected(tmp_path, bed):
    return dscan.ld(bed, tmp_path / "expected", min_r2=0).to_arrow()


@pytest.fixture
def eager(monkeypatch, block_size):
    """Small tasks, each committed at once, some with files of their own."""
    block_size(16)
    monkeypatch.setattr("dscan.results.parts.ROW_GROUP", 300)
    monkeypatch.setattr("dscan.machine.seams.commit_seconds", 0)
    monkeypatch.setattr("dscan.results.parts.PART_ROWS", 400)
    monkeypatch.setattr("dscan.machine.seams.task_tiles", 2)


def once_under_way(action):
    """A progress callback that acts once, when some but not all pairs are done."""
    actions = [action]

    def callback(progress):
        if progress.stage == "scan" and 0 < progress.done < progress.total and actions:
            actions.pop()()

    return callback


def interrupt():
    raise KeyboardInterrupt


def test_a_finished_result_is_left_alone(tmp_path, bed, expected):
    store = dscan.import_genotypes(bed, tmp_path / "store")
    before = snapshot(tmp_path)
    for same_genotypes in (bed, store):
        assert dscan.ld(same_genotypes, tmp_path / "expected", min_r2=0.0, threads=1).complete
    assert snapshot(tmp_path) == before


def test_a_different_job_is_refused_and_changes_nothing(tmp_path, bed):
    out, study = tmp_path / "out", make_study(1, 100)
    dscan.epistasis(bed, out, ld_width=0)
    other = make_study(2, 100).write_bed(tmp_path / "other.bed")
    study.status = 1 - study.status
    pheno = study.write_phenotypes(tmp_path / "pheno.tsv")
    before = snapshot(tmp_path)
    for scan, source, options, difference in [
        (dscan.ld, bed, {}, "dscan epistasis"),
        (dscan.epistasis, bed, {"ld_width": 1}, "--ld-width was 0 and is now 1"),
        (dscan.epistasis, other, {"ld_width": 0}, "genotypes"),
        (dscan.epistasis, bed, {"ld_width": 0, "pheno": pheno}, "cases and controls"),
    ]:
        with pytest.raises(InputError, match=f"different job.*{difference}.*--overwrite"):
            scan(source, out, **options)
    with pytest.raises(InputError, match="no contig"):
        dscan.ld(other, out, region="9", overwrite=True)
    assert snapshot(tmp_path) == before


def test_overwrite_removes_what_dscan_wrote_and_nothing_else(tmp_path, bed, eager):
    out = tmp_path / "out"
    dscan.ld(bed, out, min_r2=0)
    (out / "_notes.txt").write_text("mine")
    other = make_study(2, 100).write_bed(tmp_path / "other.bed")
    result = dscan.epistasis(other, out, ld_width=0, overwrite=True)
    assert pd.read_parquet(out).columns.tolist() == result.to_arrow().schema.names
    assert sorted(p.name[:4] for p in out.iterdir()) == ["_dsc", "_not", "part"]
    assert sorted(p.name[:4] for p in (out / "_dscan").iterdir()) == ["job-", "mani"]
    assert sorted(p.name[:4] for p in (tmp_path / "out.private").iterdir()) == ["inpu", "samp"]


def test_an_interrupted_scan_is_readable_and_continues(tmp_path, bed, expected, eager, caplog):
    out = tmp_path / "out"
    with pytest.raises(KeyboardInterrupt):
        dscan.ld(bed, out, min_r2=0, progress=once_under_way(interrupt))
    result = dscan.open_result(out)
    info = result.info()
    assert not info["complete"]
    assert 0 < info["pairs_done"] < info["pairs_tested"]
    assert len(pd.read_parquet(out)) == len(result.to_arrow()) == info["hits"]
    assert "unfinished" in caplog.text
    seen = []
    assert dscan.ld(bed, out, min_r2=0, progress=seen.append).to_arrow().equals(expected)
    assert seen[0] == dscan.Progress(
        stage="scan", done=info["pairs_done"], total=info["pairs_tested"], hits=info["hits"]
    )
    assert sum(worker["pairs_done"] for worker in result.info()["workers"]) == info["pairs_tested"]


@pytest.mark.parametrize("overwrite", [False, True])
def test_a_second_run_takes_over_and_the_first_stops(tmp_path, bed, expected, eager, overwrite):
    out = tmp_path / "out"
    second = once_under_way(lambda: dscan.ld(bed, out, min_r2=0, overwrite=overwrite))
    with pytest.raises(DscanError, match="taken over"):
        dscan.ld(bed, out, min_r2=0, progress=second)
    assert dscan.open_result(out).to_arrow().equals(expected)
    assert len(pd.read_parquet(out)) == len(expected)


@pytest.mark.parametrize("step", ["publish", "complete"])
def test_a_run_that_is_replaced_at_its_first_or_last_step_says_so(tmp_path, bed, monkeypatch, step):
    """Its variants are the first file that it publishes. The rival's rows are not its own."""
    store, out = dscan.import_genotypes(bed, tmp_path / "store"), tmp_path / "out"
    owner = LocalFolder if step == "publish" else Committer
    real, rivals = getattr(owner, step), []

    def with_rival(*arguments):
        monkeypatch.setattr(owner, step, real)
        if step == "complete":
            real(*arguments)
        rivals.append(dscan.ld(store, out, min_r2=0.5, overwrite=True))
        if step == "publish":
            real(*arguments)

    monkeypatch.setattr(owner, step, with_rival)
    with pytest.raises(DscanError, match="taken over") as raised:
        dscan.ld(store, out, min_r2=0)
    assert not isinstance(raised.value, dscan.InputError)
    assert (rivals[0].complete, dscan.verify(out)) == (True, [])


@pytest.mark.parametrize(
    ("owner", "step"),
    [(inputs, "import_source"), (manifests, "install")],
    ids=["import", "install"],
)
def test_a_run_that_is_replaced_leaves_its_rivals_import(tmp_path, bed, monkeypatch, owner, step):
    other, out = make_study(2, 50).write_bed(tmp_path / "other.bed"), tmp_path / "out"
    real = getattr(owner, step)

    def with_rival(*arguments):
        monkeypatch.setattr(owner, step, real)
        value = real(*arguments)
        dscan.ld(other, out, overwrite=True)
        return value

    monkeypatch.setattr(owner, step, with_rival)
    with pytest.raises(DscanError, match="taken over"):
        dscan.ld(bed, out, overwrite=True)
    [store] = tmp_path.glob("out.private/input-*")
    assert dscan.open_store(store).n_variants == 50


def test_a_run_whose_import_a_rival_has_removed_does_not_replace_it(tmp_path, bed, monkeypatch):
    dscan.ld(bed, out := tmp_path / "out", min_r2=0)
    other, before = make_study(2, 50).write_bed(tmp_path / "other.bed"), pd.read_parquet(out)

    def install(folder, manifest, overwrite, imports, real=manifests.install):
        for store in imports:
            store.remove("")
        real(folder, manifest, overwrite, imports)

    monkeypatch.setattr(manifests, "install", install)
    with pytest.raises(DscanError, match="Another run"):
        dscan.ld(other, out, overwrite=True)
    assert pd.read_parquet(out).equals(before)


def test_a_refused_run_leaves_the_import_that_a_rival_shares(tmp_path, bed, monkeypatch):
    def with_rival(*arguments, real=inputs.import_source):
        monkeypatch.setattr(inputs, "import_source", real)
        value = real(*arguments)
        dscan.ld(bed, tmp_path / "out")
        return value

    monkeypatch.setattr(inputs, "import_source", with_rival)
    with pytest.raises(InputError, match="nowhere"):
        dscan.ld(bed, tmp_path / "out", region="nowhere:1-2")
    [store] = tmp_path.glob("out.private/input-*")
    assert dscan.open_store(store).n_variants == 100


def test_a_manifest_that_is_put_back_is_no_sign_of_a_rival(tmp_path, bed):
    store = dscan.import_genotypes(bed, tmp_path / "store")
    dscan.ld(store, tmp_path / "out", min_r2=0)
    (tmp_path / "out/_dscan/manifest.json").unlink()
    next(path for path in tmp_path.glob("store/variant_position/c*")).unlink()
    (file := tmp_path / "job.toml").write_text(
        '[[scan]]\nkind = "ld"\ninput = "store"\noutput = "out"\noverwrite = true\n'
    )
    with pytest.raises(DscanError, match="variant_position"):
        dscan.submit(file)


def test_a_run_goes_on_if_a_rival_has_removed_its_empty_work_folder(
    tmp_path, bed, expected, monkeypatch
):
    def install(folder, manifest, *others, real=manifests.install):
        folder.remove(manifest.names.work)
        real(folder, manifest, *others)

    monkeypatch.setattr(manifests, "install", install)
    assert dscan.ld(bed, tmp_path / "out", min_r2=0).to_arrow().equals(expected)


def test_a_reader_waits_for_a_run_that_is_replacing_the_manifest(tmp_path, bed, expected):
    dscan.ld(bed, out := tmp_path / "out", min_r2=0)
    manifest = out / "_dscan" / "manifest.json"
    with ThreadPoolExecutor(1) as pool:
        with locked(LocalFolder(manifest.parent)):
            aside = manifest.rename(tmp_path / "aside")
            reading = pool.submit(dscan.open_result, out)
            assert not wait([reading], timeout=0.3).done
            aside.rename(manifest)
        assert reading.result().to_arrow().equals(expected)


class Crash(BaseException):
    pass


def test_a_crash_at_any_step_of_committing_loses_and_repeats_nothing(tmp_path, eager, monkeypatch):
    """After the crash every later step fails too, as nothing can tidy up after a SIGKILL."""
    bed = make_study(1, 60).write_bed(tmp_path / "in.bed")
    store = dscan.import_genotypes(bed, tmp_path / "store")
    expected = dscan.ld(store, min_r2=0).to_arrow()
    left = [0]
    for name in ("create", "publish", "remove"):

        def step(*arguments, real=getattr(LocalFolder, name)):  # noqa: B008
            left[0] -= 1
            if left[0] < 0:
                raise Crash
            return real(*arguments)

        monkeypatch.setattr(LocalFolder, name, step)
    for steps in itertools.count():
        out, left[0] = tmp_path / f"out{steps}", steps
        try:
            dscan.ld(store, out, min_r2=0)
            break
        except Crash:
            left[0] = 10**9
        if list(out.glob("*.parquet")):
            assert not pd.read_parquet(out).duplicated(["index_a", "index_b"]).any()
        assert dscan.ld(store, out, min_r2=0).to_arrow().equals(expected)
        assert len(pd.read_parquet(out)) == len(expected)
    assert steps > 8


def test_a_store_that_is_replaced_during_a_scan_is_not_mixed_in(tmp_path, bed, eager):
    store = dscan.import_genotypes(bed, tmp_path / "store")
    other = make_study(2, 100).write_bed(tmp_path / "other.bed")

    def swap(progress):
        if progress.stage == "scan" and not progress.done:
            dscan.import_genotypes(other, store.path, overwrite=not swapped)
            swapped.append(True)

    swapped = []
    with pytest.raises(DscanError, match="replaced during the scan"):
        dscan.ld(store, tmp_path / "out", progress=swap)
    assert dscan.open_result(tmp_path / "out").info()["pairs_done"] == 0


def test_few_hits_over_a_long_run_make_one_part_and_a_small_log(
    tmp_path, bed, expected, monkeypatch, block_size
):
    block_size(8)
    monkeypatch.setattr("dscan.machine.seams.commit_seconds", 0)
    monkeypatch.setattr("dscan.results.pass_logs.PART_SECONDS", 0)
    monkeypatch.setattr("dscan.machine.seams.task_tiles", 1)
    out = tmp_path / "out"
    assert dscan.ld(bed, out, min_r2=0).to_arrow().equals(expected)
    assert len(list(out.glob("*.parquet"))) == 1
    sizes = [record.stat().st_size for record in out.glob("_dscan/job-*/log/*")]
    assert len(sizes) > 10
    assert len(sizes) - sizes.count(0) == 4


def test_an_interruption_just_after_a_record_still_puts_its_hits_in_the_table(
    tmp_path, bed, eager, monkeypatch
):
    interruptions = [KeyboardInterrupt]

    def append_then_interrupt(folder, names, state):
        made = log.append(folder, names, state)
        if state.waiting and interruptions:
            raise interruptions.pop()
        return made

    monkeypatch.setattr("dscan.results.commit.append", append_then_interrupt)
    with pytest.raises(KeyboardInterrupt):
        dscan.ld(bed, tmp_path / "out", min_r2=0)
    hits = dscan.open_result(tmp_path / "out").info()["hits"]
    assert len(pd.read_parquet(tmp_path / "out")) == hits > 0
