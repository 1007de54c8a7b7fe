"""GPU workers beside CPU workers: emulated ones, and real ones under `make test-gpu-cluster`."""

import json
import re

import numpy as np
import pandas as pd
import pytest

import dscan
from dscan.cluster.layout import share_threads
from dscan.kernels.contract import SCREEN_SHAPES
from tests.helpers import run
from tests.rig import devices, tiles_of
from tests.studies import make_study

SCANS = [
    ("epistasis", {"max_p": 0.05, "ld_width": 3}),
    ("epistasis", {"max_p": 1e-3, "pseudocount": "proportional", "region": "2", "region_b": "1"}),
    ("epistasis", {"max_p": 1e-3, "pheno_name": "height", "test": "joint", "region": "2"}),
    ("ld", {"method": "haplotype", "min_r2": 0.1}),
    ("ld", {"method": "genotype", "min_r2": 0.05, "window_variants": 150}),
    ("ld", {"method": "ml", "min_r2": 0.1, "missing": "impute", "region": "2"}),
]


def import_with_heights(study, folder):
    """Import `study`, and write pheno.tsv with its status and a random quantitative trait."""
    heights = np.random.default_rng(0).normal(size=len(study.samples))
    table = pd.DataFrame({"IID": study.samples, "status": study.status, "height": heights})
    table.to_csv(folder / "pheno.tsv", sep="\t", index=False)
    return dscan.import_genotypes(study.write_vcf(folder / "in.vcf"), folder / "store")


@pytest.fixture
def store(tmp_path):
    study = make_study(3, 700, 300, contigs=("1", "2"))
    study.alleles[:250] = study.alleles[:250].clip(0)
    return import_with_heights(study, tmp_path)


def rows(table):
    """Return a table's rows as text with every digit, in which NaN equals NaN."""
    return repr(table.to_pylist())


def with_phenotype(kind, options, folder):
    return options | ({"pheno": str(folder / "pheno.tsv")} if kind == "epistasis" else {})


@pytest.mark.cuda
def test_a_mixed_cluster_gives_exactly_the_cpus_rows(
    rig, emulator, store, tmp_path, block_size, monkeypatch
):
    block_size(64)
    monkeypatch.setattr("dscan.machine.seams.task_tiles", 4)
    rig.scheduler()
    (gpu,) = rig.workers(1, fault="gpu", env=emulator.environment())
    (cpu,) = rig.workers(1)
    for number, (kind, options) in enumerate(SCANS):
        scan = getattr(dscan, kind)
        options = with_phenotype(kind, options, tmp_path)
        alone = scan(store, tmp_path / f"cpu{number}", **options)
        expected = alone.to_arrow()
        # The GPU has the first task to end, and cannot have the last.
        rig.hold(gpu, after=tiles_of(alone) // 2)
        progress = rig.hold_until(lambda at: at.stage == "scan" and at.done, cpu)
        out = tmp_path / f"mixed{number}"
        result = scan(store, out, scheduler=rig.address, progress=progress, **options)
        rig.release(gpu)
        assert len(expected) > 0
        assert rows(result.to_arrow()) == rows(expected)
        assert devices(result.info()) == {"Emulated GPU", "cpu"}
    result = dscan.ld(store, tmp_path / "none", scheduler=rig.address, gpus="none")
    assert devices(result.info()) == {"cpu"}


def test_a_study_larger_than_the_card_is_scanned(emulator, tmp_path, block_size, monkeypatch):
    block_size(128)
    bed = make_study(1, 6000, 2000).write_bed(tmp_path / "in.bed")
    options = {"window_variants": 500, "threads": 1}
    expected = dscan.ld(bed, tmp_path / "cpu", **options).to_arrow()
    monkeypatch.setattr("dscan.kernels.cuda.launch.CAPACITY", 4096)
    cupy = emulator.use(monkeypatch, "popc", memory=3_000_000)
    assert dscan.ld(bed, tmp_path / "gpu", **options).to_arrow().equals(expected)
    assert cupy.usage.from_pinned > 3_000_000 > cupy.usage.peak


def test_cpu_workers_get_the_cores_that_gpus_leave():
    assert share_threads(100, 8) == [14] * 6
    assert (share_threads(4, 1), share_threads(2, 4), share_threads(2, 4, 1)) == ([2], [], [1])


def submit_all(folder, cluster, env=None):
    """Submit every scan, check it against one CPU thread, and return the messages and infos."""
    lines = ["[cluster]", *cluster]
    for number, (kind, options) in enumerate(SCANS):
        table = {"kind": kind, "input": "store", "output": f"out{number}"}
        table |= with_phenotype(kind, options, folder)
        lines += ["[[scan]]", *(f"{key} = {json.dumps(value)}" for key, value in table.items())]
    (folder / "job.toml").write_text("\n".join(lines))
    done = run("submit", folder / "job.toml", env=env)
    assert done.returncode == 0, done.stderr
    for number, (kind, options) in enumerate(SCANS):
        options = with_phenotype(kind, options, folder) | {"threads": 1, "gpus": "none"}
        expected = getattr(dscan, kind)(folder / "store", folder / f"cpu{number}", **options)
        assert rows(dscan.open_result(folder / f"out{number}").to_arrow()) == rows(
            expected.to_arrow()
        )
    return done.stderr, [dscan.open_result(folder / f"out{n}").info() for n in range(len(SCANS))]


@pytest.mark.cuda
def test_submit_starts_a_real_dask_cuda_worker_for_each_emulated_gpu(emulator, store, tmp_path):
    pytest.importorskip("dask_cuda", reason="dask-cuda is not installed; run `make test-cuda`")
    env = emulator.environment(gpus=2)
    said, infos = submit_all(tmp_path, ["gpus = [0, 1]", "threads = 4"], env)
    assert re.search(r"Using GPU 0, Emulated GPU \(sm_90, 1 GB\); GPU 1", said)
    assert "leaked" not in said
    assert "distributed.batched" not in said
    assert [devices(info) for info in infos] == [{"Emulated GPU"}] * len(SCANS)


@pytest.mark.gpu
def test_real_gpu_and_cpu_workers_share_a_scan(real_gpu, tmp_path):
    import_with_heights(make_study(3, 20_000, 4000, contigs=("1", "2")), tmp_path)
    _, infos = submit_all(tmp_path, ['gpus = "0"', "threads = 3"], {"DSCAN_ISA": "portable"})
    assert set().union(*map(devices, infos)) == {real_gpu.card.name, "cpu"}


@pytest.mark.parametrize(
    ("settings", "flag", "words"),
    [
        (None, "0", "hides every GPU"),
        ({}, "1", "sees 1 GPU"),
        ({"faults": ["wrong_popc"], "sm": 75}, "0", "No kernel passes"),
        (None, "first", "--gpus must be auto, none"),
    ],
)
def test_naming_a_gpu_that_cannot_be_used_is_an_error(emulator, tmp_path, settings, flag, words):
    vcf = make_study(1).write_vcf(tmp_path / "in.vcf")
    env = {} if settings is None else emulator.environment(**settings)
    done = run("ld", vcf, "-o", tmp_path / "out", "--gpus", flag, env=env)
    *_, line = done.stderr.splitlines()
    assert (done.returncode, words in line, (tmp_path / "out").exists()) == (2, True, False)


def test_auto_says_why_it_uses_no_gpu(emulator, tmp_path):
    vcf = make_study(1).write_vcf(tmp_path / "in.vcf")
    done = run("ld", vcf, "-o", tmp_path / "asked", "--gpus", "auto")
    assert (done.returncode, done.stderr.startswith("No GPU is used.")) == (0, True)
    (tmp_path / "cupy.py").write_text("raise ImportError")
    env = emulator.environment() | {"PYTHONPATH": str(tmp_path)}
    done = run("ld", vcf, "-o", tmp_path / "default", env=env)
    assert done.returncode == 0
    assert re.search(r"Warning: .*GPU is NOT USED.*pip install '\.\[cu13\]'", done.stderr)


@pytest.mark.cuda
def test_doctor_shows_each_kernels_check_and_speed(emulator):
    done = run("doctor")
    assert (done.returncode, "Missing" in done.stdout) == (0, False)
    assert re.search(r"cpu \(.*\n  chi8_paper +\S+ pairs x samples a second", done.stdout)
    done = run("doctor", env=emulator.environment(faults=["wrong_mma"]))
    assert done.returncode == 1
    screens = list(SCREEN_SHAPES)
    for words, expected in (
        ("tensor +FAILED: .* differ from the CPU's", screens),
        (r"popc +matches the CPU, \S+ pairs", screens),
        (r"wgmma +matches the CPU, \S+ pairs", screens[:5]),
        (r"(?:popc|wgmma) .* \(used\)", screens),
    ):
        assert re.findall(rf"(\w+), {words}", done.stdout) == expected, done.stdout


@pytest.mark.parametrize(
    ("fault", "device", "words"),
    [
        ("mma_traps", "Emulated GPU (popc)", "tensor kernel FAILED"),
        ("every_scan_traps", "cpu", "NOT USED"),
    ],
)
@pytest.mark.cuda
def test_a_kernel_that_crashes_is_reported_and_the_scan_goes_on(
    rig, emulator, tmp_path, caplog, fault, device, words
):
    rig.scheduler()
    rig.workers(1, fault="gpu", env=emulator.environment(faults=[fault]))
    vcf = make_study(1).write_vcf(tmp_path / "in.vcf")
    result = dscan.ld(vcf, tmp_path / "out", scheduler=rig.address)
    assert result.to_arrow().equals(dscan.ld(vcf, tmp_path / "cpu").to_arrow())
    assert result.info()["workers"][0]["device"].startswith(device)
    assert words in caplog.text
