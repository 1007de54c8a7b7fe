"""Damage that needs more than one file, and what `dscan verify` says."""

import gc
import os
import shutil
import threading

import numpy as np
import psutil
import pytest

import dscan
from tests.fs.faults import make_eager
from tests.helpers import run, snapshot
from tests.studies import make_study

pytestmark = pytest.mark.faults


@pytest.fixture
def store(tmp_path, monkeypatch):
    make_eager(monkeypatch)
    return dscan.import_genotypes(
        make_study(1, 100).write_bed(tmp_path / "in.bed"), tmp_path / "store"
    )


def test_only_the_tiles_of_a_lost_part_are_done_again(store, tmp_path, caplog):
    out = tmp_path / "out"
    expected = dscan.ld(store, out, min_r2=0).to_arrow()
    assert (done := run("verify", out)).stdout == f"{out} is sound.\n", done.stderr
    *others, part = sorted(out.glob("*.parquet"))
    before = {other: other.read_bytes() for other in others}
    part.write_bytes(part.read_bytes()[:-9])
    for command, status in (
        (["verify"], 1),
        (["info"], 2),
        (["export", "-o", tmp_path / "x.tsv"], 2),
    ):
        done = run(*command, out)
        assert (done.returncode, f"{part} is damaged" in done.stdout + done.stderr) == (
            status,
            True,
        )
    seen = []
    assert dscan.ld(store, out, min_r2=0, progress=seen.append).to_arrow().equals(expected)
    assert seen[0].total / 2 < seen[0].done < seen[0].total
    assert f"{part} is damaged" in caplog.text
    assert snapshot(out).items() >= before.items()


def test_every_reader_of_rows_sees_a_flipped_bit(store, tmp_path):
    result = dscan.ld(store, tmp_path / "out", min_r2=0)
    part = max((tmp_path / "out").glob("*.parquet"))
    content = bytearray(part.read_bytes())
    content[len(content) // 2] ^= 1
    part.write_bytes(content)
    for read in (
        result.to_pandas,
        result.filter(min_r2=0).plot,
        lambda: result.to_dask().r2.sum().compute(scheduler="sync"),
    ):
        with pytest.raises(dscan.InputError, match=part.name):
            read()


def test_a_part_that_the_log_does_not_name_is_found_and_removed(store, tmp_path):
    result = dscan.ld(store, out := tmp_path / "out", min_r2=0)
    shutil.copy(
        part := min(out.glob("*.parquet")), stray := out / part.name.replace("00000", "00999")
    )
    assert stray.name in dscan.verify(result)[0]
    assert dscan.verify(dscan.ld(store, out, min_r2=0)) == []


@pytest.mark.parametrize("lost", ["_dscan/job-*/log", "_dscan/job-*"])
def test_a_lost_log_is_named_and_made_again(store, tmp_path, lost):
    expected = dscan.ld(store, out := tmp_path / "out", min_r2=0).to_arrow()
    shutil.rmtree(next(out.glob(lost)))
    with pytest.raises(dscan.InputError, match="log is missing"):
        dscan.open_result(out)
    assert dscan.ld(store, out, min_r2=0).to_arrow().equals(expected)


@pytest.mark.parametrize(
    ("lost", "words"), [("_dscan/job-*/log", "log is missing"), ("part-00000*", "part-00000")]
)
def test_a_loss_during_the_scan_ends_it_with_the_cause(store, tmp_path, lost, words):
    def remove(progress):
        for path in out.glob(lost) if progress.stage == "scan" and progress.done > 3000 else ():
            shutil.rmtree(path) if path.is_dir() else path.unlink()

    with pytest.raises(dscan.DscanError, match=words) as raised:
        dscan.ld(store, out := tmp_path / "out", min_r2=0, progress=remove)
    assert not isinstance(raised.value, dscan.InputError)
    assert dscan.verify(dscan.ld(store, out, min_r2=0)) == []


def test_a_reader_follows_a_part_that_grows(store, tmp_path, monkeypatch):
    monkeypatch.setattr("dscan.results.pass_logs.PART_SECONDS", 0)
    opened = []

    def look(progress):
        if progress.stage == "scan":
            opened.append(dscan.open_result(tmp_path / "out").to_dask())

    expected = dscan.ld(store, tmp_path / "out", min_r2=0.8, progress=look).to_pandas()
    assert len(opened[1].compute(scheduler="sync")) == len(expected)


def test_a_chunk_in_the_wrong_place_is_named(store, tmp_path):
    array = tmp_path / "store/call_het_bits"
    shutil.copy(array / "c.0.0", array / "c.1.0")
    with pytest.raises(dscan.InputError, match=r"call_het_bits/c\.1\.0 is not the chunk"):
        dscan.ld(store, tmp_path / "out")
    other = make_study(2).write_bed(tmp_path / "other.bed")
    with pytest.raises(dscan.InputError, match="other genotypes"):
        dscan.import_genotypes(other, store.path)
    assert dscan.verify(dscan.import_genotypes(tmp_path / "in.bed", store.path)) == []


def test_many_contigs_leave_the_manifest_small(tmp_path):
    genotypes = np.random.default_rng(0).binomial(2, 0.5, (4000, 40))
    contigs = [f"scaffold_{v // 2}" for v in range(4000)]
    store = dscan.from_array(
        genotypes, tmp_path / "store", contigs=contigs, phenotype=np.arange(40) % 2
    )
    hits = dscan.epistasis(store, tmp_path / "hits", top=3)
    for result in (hits, dscan.refine(hits, tmp_path / "refined")):
        assert os.path.getsize(f"{result.path}/_dscan/manifest.json") < 10_000
        assert result.info()["extents"]["b"][-1] == ["scaffold_1999", 3999, 4000]


def test_scans_from_one_process_leave_nothing_behind(tmp_path):
    """`python -m benchmarks repeated` measures the memory of 500."""
    bed, counts = make_study(1).write_bed(tmp_path / "in.bed"), []
    for _ in range(2):
        for _ in range(4):
            dscan.ld(bed, tmp_path / "out", overwrite=True)
        gc.collect()
        counts.append((threading.active_count(), psutil.Process().num_fds()))
    assert counts[1] == counts[0]


def test_a_reader_never_takes_the_part_of_a_repair_for_its_own(store, tmp_path):
    frame = dscan.epistasis(store, out := tmp_path / "out", top=40, ld_width=0).to_dask()
    next(out.glob("*.parquet")).write_bytes(b"")

    def stop(progress):
        if progress.stage == "scan":
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        dscan.epistasis(store, out, top=40, ld_width=0, progress=stop)
    with pytest.raises(dscan.InputError, match="part-00000"):
        frame.compute(scheduler="sync")


@pytest.mark.parametrize("dry_run", [False, True])
def test_running_again_spares_the_files_of_a_run_that_is_replacing_the_result(
    store, tmp_path, dry_run
):
    dscan.ld(store, out := tmp_path / "out")

    def rerun(progress):
        if progress.stage == "count":
            dscan.ld(store, out, dry_run=dry_run)

    assert dscan.ld(store, out, min_r2=0.5, overwrite=True, progress=rerun).complete
    assert dscan.verify(out) == []


def test_a_dry_run_and_a_refused_command_remove_nothing(store, tmp_path):
    dscan.ld(store, out := tmp_path / "out")
    shutil.copy(min(out.glob("*.parquet")), out / "part-00999-00000000.parquet")
    before = snapshot(out)
    dscan.ld(store, out, dry_run=True)
    with pytest.raises(dscan.InputError):
        dscan.ld(tmp_path / "absent.bed", out)
    assert snapshot(out) == before


def test_parts_without_any_manifest_are_not_replaced_unasked(store, tmp_path):
    dscan.ld(store, out := tmp_path / "out")
    next(out.glob("_dscan/job-*/manifest.json")).unlink()
    assert "manifest.json is missing" in dscan.verify(out)[0]
    (out / "_dscan/manifest.json").unlink()
    before = snapshot(out)
    with pytest.raises(dscan.InputError, match=r"is missing.*--overwrite"):
        dscan.epistasis(store, out)
    assert snapshot(out) == before
    assert dscan.verify(dscan.ld(store, out, overwrite=True)) == []


def test_a_store_without_its_description_is_healed_only_by_its_own_input(store, tmp_path):
    (tmp_path / "store/zarr.json").unlink()
    for name in (".DS_Store", ".lock-wscript"):
        (tmp_path / "store" / name).touch()
    before = snapshot(store.path)
    with pytest.raises(dscan.InputError, match="not those of this input"):
        dscan.import_genotypes(make_study(2, 100).write_bed(tmp_path / "other.bed"), store.path)
    assert snapshot(store.path) == before
    assert dscan.verify(dscan.import_genotypes(tmp_path / "in.bed", store.path)) == []
    assert (tmp_path / "store/.lock-wscript").exists()


def test_an_import_that_has_lost_its_turn_leaves_the_winners_store(store, tmp_path):
    other, done = make_study(2).write_bed(tmp_path / "other.bed"), []

    def overtake(_):
        if not done and (locks := list(tmp_path.glob("new/.lock-*"))):
            locks[0].unlink()
            done.append(dscan.import_genotypes(other, tmp_path / "new").info())

    with pytest.raises(dscan.DscanError):
        dscan.import_genotypes(
            tmp_path / "in.bed", tmp_path / "new", overwrite=True, progress=overtake
        )
    assert [dscan.open_store(tmp_path / "new").info()] == done
    assert dscan.verify(tmp_path / "new") == []


def test_a_simulation_does_not_replace_a_file_that_was_edited(tmp_path):
    dscan.simulate(tmp_path / "m.bed", variants=20, cases=10, controls=10)
    (tmp_path / "m.bim").unlink()
    dscan.simulate(tmp_path / "m.bed", variants=20, cases=10, controls=10)
    (tmp_path / "m.bim").unlink()
    (tmp_path / "m.fam").write_text("mine")
    with pytest.raises(dscan.InputError, match="another study"):
        dscan.simulate(tmp_path / "m.bed", variants=20, cases=10, controls=10)
