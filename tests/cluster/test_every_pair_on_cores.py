"""A pass that keeps every pair runs on the cores, whatever cards its cluster has."""

import pytest

import dscan
from dscan.kernels import CpuKernel
from tests.helpers import run
from tests.rig import devices
from tests.studies import make_study

EVERY_PAIR = {
    "scores": ("ld-score", {"window_kb": 20}),
    "matrix": ("ld-matrix", {}),
    "blocks": ("ld-blocks", {}),
    "windows": ("ld-windows", {"window_kb": 9, "step_kb": 4}),
    "decay": ("ld-decay", {}),
    "r2 from 0": ("ld", {"min_r2": 0}),
    "adjusted r2": ("ld", {"covar": "covariates.tsv"}),
    "p up to 1": ("epistasis", {"max_p": 1, "ld_width": 0}),
    "p up to nearly 1": ("epistasis", {"max_p": 0.99, "ld_width": 0}),
    "statistics from 0": ("epistasis", {"min_statistic": 0, "ld_width": 0}),
    "regressions up to 1": ("epistasis", {"max_p": 1, "ld_width": 0, "covar": "covariates.tsv"}),
    "pruning at 0": ("prune", {"max_r2": 0}),
    "clumps at 0": ("clump", {"min_r2": 0, "stats": "stats.txt"}),
    "unpruned components": ("pca", {"max_r2": 1, "pcs": 1}),
}
SCREENED = {
    "ld": {},
    "epistasis": {"top": 5, "ld_width": 0},
    "prune": {},
    "clump": {"stats": "stats.txt"},
    "pca": {"pcs": 1},
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """Return a folder with a store, and the side files that the commands above name."""
    made = tmp_path_factory.mktemp("study")
    study = make_study(7, 60, 120)
    dscan.import_genotypes(study.write_bed(made / "in.bed"), made / "store")
    ages = "".join(f"{name}\t{20 + number % 37}\n" for number, name in enumerate(study.samples))
    (made / "covariates.tsv").write_text(f"IID\tage\n{ages}")
    (made / "stats.txt").write_text("SNP P\n" + "".join(f"v{n} 1e-{n + 1}\n" for n in range(60)))
    return made


@pytest.fixture
def card(folder, emulator, monkeypatch):
    """Return the stand-in for CuPy, and a list that grows whenever a command looks for cards."""
    searches = []
    monkeypatch.chdir(folder)
    monkeypatch.setattr("dscan.cluster.connect.choose_gpus", lambda _: searches.append(1) or [])
    return emulator.use(monkeypatch, "popc"), searches


@pytest.mark.parametrize("name", EVERY_PAIR)
def test_a_command_that_keeps_every_pair_takes_gpus_and_uses_none(card, name):
    kind, options = EVERY_PAIR[name]
    cupy, searches = card
    dscan.api.run(kind, "store", None, options | {"gpus": "0,1"})
    assert (searches, cupy.usage.peak) == ([], 0)


@pytest.mark.parametrize("kind", SCREENED)
def test_a_command_with_a_screen_uses_the_card(card, kind):
    cupy, searches = card
    dscan.api.run(kind, "store", None, SCREENED[kind])
    assert (searches, cupy.engines) == ([1], {"popc"})


@pytest.mark.parametrize(
    ("scan", "options"),
    [
        (dscan.epistasis, {"top": 10**6, "ld_width": 0}),
        (dscan.epistasis, {"top": 1000, "ld_width": 0}),
        (dscan.ld, {"min_r2": 1e-12}),
    ],
)
def test_a_scan_that_turns_out_to_keep_most_pairs_runs_on_the_cores(card, scan, options):
    cupy, _ = card
    result = scan("store", **options)
    assert (devices(result.info()), cupy.usage.peak) == ({"cpu"}, 0)


@pytest.mark.cuda
@pytest.mark.parametrize("cards", [1, 2])
def test_a_cards_threads_scan_every_pair_on_their_cores(folder, emulator, tmp_path, cards):
    # There are no threads but the cards', and another scan of the job file needs those.
    if cards > 1:
        pytest.importorskip("dask_cuda", reason="dask-cuda is not installed; run `make test-cuda`")
    lines = ["[cluster]", f"gpus = {list(range(cards))}", f"threads = {2 * cards}"]
    for output, min_r2 in (("all", 0), ("screened", 0.2)):
        lines += ["[[scan]]", 'kind = "ld"', f'input = "{folder / "store"}"']
        lines += [f'output = "{output}"', f"min_r2 = {min_r2}"]
    (tmp_path / "job.toml").write_text("\n".join(lines))
    done = run("submit", tmp_path / "job.toml", env=emulator.environment(gpus=cards))
    assert (done.returncode, "Warning" in done.stderr) == (0, False), done.stderr
    every_pair = dscan.open_result(tmp_path / "all")
    workers = every_pair.info()["workers"]
    used = {(worker["device"], worker["threads"]) for worker in workers}
    assert used == {(CpuKernel().device, 2)}
    assert every_pair.to_arrow().equals(dscan.ld(folder / "store", min_r2=0).to_arrow())
    assert devices(dscan.open_result(tmp_path / "screened").info()) == {"Emulated GPU"}


@pytest.mark.cuda
def test_a_cluster_of_gpu_workers_alone_scans_every_pair_on_its_cores(
    folder, rig, emulator, tmp_path
):
    rig.scheduler()
    log = tmp_path / "log"
    rig.workers(1, fault="gpu", env=emulator.environment(log=str(log)))
    store = folder / "store"
    matrix = dscan.ld_matrix(store, scheduler=rig.address)
    assert matrix.r.tobytes() == dscan.ld_matrix(store).r.tobytes()
    assert devices(dscan.ld(store, min_r2=0, scheduler=rig.address).info()) == {"cpu"}
    assert not log.exists() or "context" not in log.read_text()
    assert devices(dscan.ld(store, scheduler=rig.address).info()) == {"Emulated GPU"}
