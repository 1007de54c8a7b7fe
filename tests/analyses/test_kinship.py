"""Relationship matrices: against NumPy and PLINK, on any workers, and after an interruption."""

import re
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import dscan
import dscan.api
from dscan import InputError
from dscan.analyses.kinship.matrix import Relationships
from dscan.jobs import JobPlan, PairAnalysis
from dscan.options import KINSHIP, KINSHIP_WORDS, ToolOptions, option
from dscan.tables.kinship import read_kinship
from tests.helpers import run, snapshot
from tests.studies import make_study

BANDS = "dscan.engine.bands"
STUDY = make_study(1, 400, 90, missing=0.05, contigs=("1", "2", "3", "X"))
ON_AUTOSOMES = STUDY.genotypes[:300]


class MixedOptions(ToolOptions):
    kinship: str = option("auto", KINSHIP, "The relationship matrix.")


class Mixed(PairAnalysis):
    """Saves the matrix that a mixed model would get."""

    name = "mixed"
    options_class = MixedOptions

    def plan(self):
        study = self.study
        if self.options.kinship not in KINSHIP_WORDS:
            samples = study.stores.first.samples
            self.matrix = read_kinship(self.options.kinship, samples, study.samples)
            return JobPlan([])
        relationships = Relationships(self.context, study.whole(study.samples))
        if self.context.session.dry_run:
            self.context.skipped.append(relationships.skipped_work())
        else:
            self.matrix = relationships.compute()
        return JobPlan([])

    def run(self, execution):
        with execution.draft(self.context.files[0]).open("wb") as file:
            np.save(file, self.matrix)
        return {}


MIXED = f"{__name__}:Mixed"


def mixed(input, output, **options):
    return np.load(dscan.api.run(MIXED, input, output, options))


def kinship(input, output=None, **options):
    return dscan.kinship(input, output, **options).matrix


@pytest.fixture(autouse=True)
def small_tiles_and_eager_saves(monkeypatch):
    monkeypatch.setattr(f"{BANDS}.WIDEST_BAND", 32)
    monkeypatch.setattr(f"{BANDS}.BLOCK_SIZE", 8)
    monkeypatch.setattr("dscan.machine.seams.task_tiles", 1)
    monkeypatch.setattr("dscan.machine.seams.commit_seconds", 0)


@pytest.fixture
def bed(tmp_path):
    return STUDY.write_bed(tmp_path / "in.bed")


def common(genotypes):
    """Return the common variants' centred dosages, where they are called, and their frequencies."""
    dosages = np.where(genotypes < 0, np.nan, genotypes)
    frequency = np.nanmean(dosages, axis=1, keepdims=True) / 2
    keep = np.minimum(frequency, 1 - frequency)[:, 0] >= 0.05
    return np.nan_to_num(dosages - 2 * frequency)[keep], genotypes[keep] >= 0, frequency[keep]


def gcta(genotypes):
    centred, called, frequency = common(genotypes)
    standardised = centred / np.sqrt(2 * frequency * (1 - frequency))
    counts = called.T.astype(int) @ called
    return standardised.T @ standardised / np.maximum(counts, 1), counts


@pytest.mark.parametrize("missing", [0, 0.1])
@pytest.mark.parametrize("samples", [5, 33, 300])
def test_the_files_and_the_value_are_numpys(tmp_path, monkeypatch, missing, samples):
    monkeypatch.setattr(f"{BANDS}.WIDEST_BAND", 32 if samples < 100 else 128)
    study = make_study(2, 120, samples, missing=missing)
    bed = study.write_bed(tmp_path / "in.bed")
    expected, counts = gcta(study.genotypes)
    made = dscan.kinship(bed, tmp_path / "k")
    np.testing.assert_allclose(made.matrix, expected, atol=1e-5)
    np.testing.assert_array_equal(made.matrix, kinship(bed))
    triangle = np.tril_indices(samples)
    for suffix, matrix in (("bin", made.matrix), ("N.bin", counts)):
        written = np.fromfile(tmp_path / f"k.grm.{suffix}", "<f4")
        np.testing.assert_array_equal(written, matrix[triangle])
    assert list(made.to_pandas().index) == made.samples == study.samples


def test_the_files_are_plinks(bed, tmp_path, program):
    for flags in (["--make-grm-bin"], ["--make-rel", "square"]):
        command = [program("plink1.9"), "--bfile", "in", "--maf", "0.05", "--out", "p", *flags]
        subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    assert run("kinship", "in.bed", "-o", "k", cwd=tmp_path).returncode == 0
    for suffix in ("id", "N.bin"):
        ours, theirs = (tmp_path / f"{prefix}.grm.{suffix}" for prefix in "kp")
        assert ours.read_bytes() == theirs.read_bytes()
    ours, theirs = (np.fromfile(tmp_path / f"{prefix}.grm.bin", "<f4") for prefix in "kp")
    np.testing.assert_allclose(ours, theirs, atol=1e-6)
    np.testing.assert_allclose(kinship(bed), np.loadtxt(tmp_path / "p.rel"), atol=1e-5)


def test_a_mixed_model_s_matrix_is_of_unit_variants_from_the_whole_genome(bed, tmp_path):
    options = {"samples": STUDY.samples[7:], "region": "1", "exclude_variants": ["v150", "v151"]}
    matrix = mixed(bed, tmp_path / "k.npy", **options)
    centred, _, _ = common(np.delete(ON_AUTOSOMES, [150, 151], axis=0)[:, 7:])
    unit = centred / np.linalg.norm(centred, axis=1, keepdims=True)
    np.testing.assert_allclose(matrix, unit.T @ unit * 83 / len(unit), atol=1e-5)
    np.testing.assert_array_equal(matrix, matrix.T)
    assert (matrix.dtype, matrix.flags.c_contiguous) == (np.float32, True)


def test_the_filters_choose_samples_and_variants(bed):
    made = dscan.kinship(bed, samples=STUDY.samples[::2], region="2")
    assert made.samples == STUDY.samples[::2]
    np.testing.assert_allclose(made.matrix, gcta(STUDY.genotypes[100:200, ::2])[0], atol=1e-5)
    with pytest.raises(InputError, match=r"No variant is left.*sex chromosomes"):
        dscan.kinship(bed, region="X")


def test_the_summary_counts_relatives_and_names_nobody(tmp_path):
    alleles = np.random.default_rng(0).integers(0, 2, (3000, 60, 2))
    alleles[:, 1] = alleles[:, 0]
    alleles[:, 3, 0] = alleles[:, 2, 0]
    alleles[:, 4] = -1
    study = replace(make_study(0, 3000, 60), alleles=alleles)
    made = dscan.kinship(study.write_bed(tmp_path / "in.bed"))
    related = {"duplicate": 1, "first": 1, "second": 0, "third": 0}
    assert (made.info()["related_pairs"], made.info()["unmeasured_pairs"]) == (related, 59)
    assert "both samples of 59 pairs" in str(made)
    assert not re.search(r"\bf?s\d+\b", f"{made} {made.info()}")
    assert not made.matrix[4].any()


def test_threads_processes_and_task_sizes_change_no_bit(bed, monkeypatch):
    expected = kinship(bed, threads=1)
    monkeypatch.setattr("dscan.machine.seams.task_tiles", None)
    np.testing.assert_array_equal(kinship(bed, threads=3), expected)
    np.testing.assert_array_equal(kinship(bed, threads=2, workers=2), expected)


def first_share(function, *paths, **options):
    """Return a run's matrix, and the share of its sweep that was done when it began."""
    seen = []
    matrix = function(*paths, progress=seen.append, **options)
    steps = [step for step in seen if step.stage == "kinship"]
    assert steps[-1].done == steps[-1].total
    return matrix, steps[0].done / steps[0].total


def interrupt(function, *paths):
    def stop(progress):
        if progress.stage == "kinship" and progress.done > progress.total / 2:
            raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        function(*paths, progress=stop)


@pytest.mark.parametrize("function", [kinship, mixed])
def test_an_interrupted_run_continues_and_leaves_nothing_hidden(bed, tmp_path, function):
    interrupt(function, bed, tmp_path / "out")
    matrix, share = first_share(function, bed, tmp_path / "out")
    assert 0.5 < share < 1
    np.testing.assert_array_equal(matrix, function(bed, tmp_path / "whole"))
    assert not list(tmp_path.glob(".*"))


@pytest.mark.parametrize("change", [{"maf": 0.2}, {"samples": STUDY.samples[1:]}])
def test_other_options_use_no_checkpoint(bed, tmp_path, change):
    interrupt(kinship, bed, tmp_path / "out")
    assert first_share(kinship, bed, tmp_path / "out", **change)[1] == 0


KILLED = f"""
import os, signal, sys
import dscan, {BANDS} as bands
from dscan.machine import seams
bands.WIDEST_BAND = 32
bands.BLOCK_SIZE = 8
seams.commit_seconds = 0
def kill(progress):
    if progress.stage == "kinship" and progress.done > progress.total / 2:
        os.kill(os.getpid(), signal.SIGKILL)
dscan.kinship(sys.argv[1], sys.argv[2], progress=kill)
"""


def test_a_killed_run_continues(bed, tmp_path):
    killed = subprocess.run([sys.executable, "-c", KILLED, bed, tmp_path / "out"], check=False)
    assert killed.returncode == -signal.SIGKILL
    matrix, share = first_share(kinship, bed, tmp_path / "out")
    assert share > 0.5
    np.testing.assert_array_equal(matrix, kinship(bed))


@pytest.mark.parametrize("kind", ["kinship", MIXED])
def test_a_dry_run_projects_the_sweep_and_writes_nothing(bed, tmp_path, kind):
    before = snapshot(tmp_path)
    projection = dscan.api.run(kind, bed, tmp_path / "out", {"dry_run": True})
    variants = len(common(ON_AUTOSOMES)[0])
    assert re.search(f"Kinship +1 sweep over about {variants} variants", str(projection))
    assert min(projection.seconds, projection.memory) > 0
    assert snapshot(tmp_path) == before


def test_too_little_memory_is_refused_before_the_sweep_and_the_named_amount_serves(
    bed, monkeypatch
):
    monkeypatch.setattr(f"{BANDS}.Triangles.bytes_needed", lambda _: 10**9)
    seen = []
    with pytest.raises(InputError, match=r"90 samples need.*--memory \d+MB") as refusal:
        kinship(bed, memory="1GB", progress=seen.append)
    assert "kinship" not in {progress.stage for progress in seen}
    named = re.search(r"--memory (\d+MB)", str(refusal.value))[1]
    np.testing.assert_array_equal(kinship(bed, memory=named), kinship(bed))


def test_a_full_disk_is_refused(bed, tmp_path, monkeypatch):
    monkeypatch.setattr("shutil.disk_usage", lambda _: SimpleNamespace(free=1000))
    with pytest.raises(InputError, match="another disk"):
        kinship(bed, tmp_path / "out")


def test_only_a_long_sweep_runs_on_an_emulated_card(bed, card, monkeypatch):
    cupy, log = card()
    expected = kinship(bed, threads=2)
    assert "context" not in log.read_text()
    monkeypatch.setattr("dscan.engine.gram.SECONDS_WORTH_A_CARD", 0)
    np.testing.assert_allclose(kinship(bed, threads=2), expected, atol=1e-6)
    assert log.read_text().count("product") > 10
    assert cupy.usage.foreign == 0


def write_job(folder, name):
    scans = [
        'kind = "kinship"\noutput = "out/k"',
        f'kind = "{MIXED}"\noutput = "read.npy"\nkinship = "{name}"',
    ]
    text = "".join(f'[[scan]]\ninput = "in.bed"\n{scan}\n' for scan in scans)
    (folder / "job.toml").write_text(text)
    return folder / "job.toml"


@pytest.mark.parametrize("name", ["out/k", "out/k.grm.bin", "out/k.grm.id"])
def test_a_later_job_reads_the_matrix_and_no_hidden_copy_stays(bed, tmp_path, name):
    job = write_job(tmp_path, name)
    assert "Waiting" in str(dscan.submit(job, dry_run=True)[1])
    first, read = dscan.submit(job)
    np.testing.assert_array_equal(np.load(read), first.matrix)
    again, _ = dscan.submit(job)
    assert (again.samples, again.families) == (STUDY.samples, first.families)
    np.testing.assert_array_equal(again.matrix, first.matrix)
    hidden = [path for path in tmp_path.glob("out/.*/**/*") if path.is_file()]
    assert {path.suffix for path in hidden} == {".json"}
    assert not any(b"s89" in path.read_bytes() for path in hidden)


def test_a_word_in_a_job_file_is_no_path(bed, tmp_path):
    _, read = dscan.submit(write_job(tmp_path, "always"))
    np.testing.assert_array_equal(np.load(read), mixed(bed, tmp_path / "alone.npy"))


def test_the_files_of_a_given_matrix_are_protected(bed, tmp_path):
    matrix, _, ids = dscan.kinship(bed, tmp_path / "k").files
    for file in (matrix, ids):
        before = Path(file).read_bytes()
        with pytest.raises(InputError, match="input"):
            mixed(bed, file, kinship=tmp_path / "k", overwrite=True)
        assert Path(file).read_bytes() == before
