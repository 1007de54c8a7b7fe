"""Runs the notebooks at their small size, and checks what they find."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import dscan

NOTEBOOKS = Path(__file__).parents[2] / "notebooks"
NAMES = sorted(path.stem for path in NOTEBOOKS.glob("*.ipynb"))
FIRST = "1-first-scan"
CLUSTER = "2-on-a-cluster"
QUICKLD = "4-quickld-study"

pytestmark = pytest.mark.notebook

LISTENING = """
import psutil
family = [psutil.Process(), *psutil.Process().children(recursive=True)]
def ports(processes):
    return [c.laddr for p in processes for c in p.net_connections() if c.status == "LISTEN"]
listening = ports(family)
dask_addresses = [client.scheduler.address, *client.nthreads()]
"""
# For each notebook, code to run before its last code cell, and an expression to evaluate after it.
PROBES = {
    FIRST: ("", "{name: globals()[name].info() for name in ('hits', 'boost', 'refined')}"),
    CLUSTER: (
        LISTENING,
        "dict(listening=listening, interrupted=at_interruption, history=history,"
        " jupyter=ports(family[:1]), dask_addresses=dask_addresses,"
        " left=[p.pid for p in family[1:] if p.is_running()])",
    ),
    QUICKLD: ("", "dict(scatter=scatter.to_dict('index'), speed=speed.to_dict('records'))"),
}


@dataclass
class Run:
    folder: Path
    outputs: list
    values: dict

    def result(self, name):
        return dscan.open_result(self.folder / name)


def execute(name, folder, **settings):
    """Run a notebook, with `settings` on the lines that a reader is told to change."""
    # Imported here, since `make test` collects this file without Jupyter.
    import nbformat
    from nbclient import NotebookClient

    notebook = nbformat.read(NOTEBOOKS / f"{name}.ipynb", as_version=4)
    code = [cell for cell in notebook.cells if cell.cell_type == "code"]
    for setting, value in settings.items():
        line = f"{setting} = {str(value)!r}"
        code[0].source, replaced = re.subn(f"(?m)^{setting} = .*", line, code[0].source)
        assert replaced == 1
    before, expression = PROBES.get(name, ("", "{}"))
    code[-1].source = f"{before}\n{code[-1].source}"
    probe = nbformat.v4.new_code_cell(f"import json; print(json.dumps({expression}))")
    notebook.cells.append(probe)
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("DSCAN_NOTEBOOK_SMALL", "1")
        patch.delenv("MPLBACKEND", raising=False)
        NotebookClient(notebook, resources={"metadata": {"path": str(folder)}}).execute()
    outputs = [output for cell in code for output in cell.outputs]
    return Run(folder / name, outputs, json.loads("".join(out.text for out in probe.outputs)))


@pytest.fixture(scope="module")
def run(tmp_path_factory):
    """Give a function that runs a notebook as it is stored, only once."""
    runs = {}

    def run_once(name):
        if name not in runs:
            runs[name] = execute(name, tmp_path_factory.mktemp("notebook"))
        return runs[name]

    return run_once


def best_pair(result):
    best = result.info()["best"][0]
    return best["id_a"], best["id_b"]


@pytest.mark.parametrize("name", NAMES)
def test_is_stored_without_outputs(name):
    cells = json.loads((NOTEBOOKS / f"{name}.ipynb").read_text())["cells"]
    assert [c["source"] for c in cells if c.get("outputs") or c.get("execution_count")] == []


@pytest.mark.parametrize("name", NAMES)
def test_draws_pictures_and_writes_only_in_its_own_folder(run, name):
    done = run(name)
    assert any("image/png" in output.get("data", ()) for output in done.outputs)
    assert list(done.folder.parent.iterdir()) == [done.folder]
    errors = "".join(out.text for out in done.outputs if out.get("name") == "stderr")
    assert not re.search("Traceback|Warning", errors), errors


def test_first_scan_finds_the_planted_pair_that_single_variants_miss(run):
    done = run(FIRST)
    for name in ("hits", "boost"):
        assert [done.values[name]["best"][0][f"id_{s}"] for s in "ab"] == ["planted_a", "planted_b"]
    exported = pd.read_csv(done.folder / "hits.tsv", sep="\t").iloc[0]
    assert exported.p < 1e-12
    assert min(exported.p_single_a, exported.p_single_b) > 0.001


def test_first_scan_ends_in_refined_locus_pairs_led_by_the_planted_pair(run):
    done = run(FIRST)
    info = done.values["refined"]
    assert [column["terms"] for column in info["covariates"]["columns"]] == [1, 2]
    assert 1 < info["locus_pairs"] < info["hits"]
    leads = pd.read_csv(done.folder / "refined.tsv", sep="\t").query("is_lead")
    significant = leads[leads.lrt_p < 0.05 / info["pairs_tested"]]
    assert significant[["id_a", "id_b"]].to_numpy().tolist() == [["planted_a", "planted_b"]]


def test_first_scan_runs_again_on_other_data(data, tmp_path):
    execute(FIRST, tmp_path)
    done = execute(
        FIRST,
        tmp_path,
        GENOTYPES=data / "1kg_hipster" / "hipster.vcf.bgz",
        TRAITS=data / "1kg_hipster" / "hipster_labels.txt",
        STATUS="label",
    )
    samples = done.values["hits"]["samples"]
    assert (samples["cases"], samples["controls"]) == (981, 1523)


def test_components_take_the_inflation_away_and_leave_the_planted_pair(run):
    done = run("5-quantitative-trait")
    assert done.result("bare").info()["lambda"] > 5
    assert done.result("hits").info()["lambda"] < 1.15
    significant = done.result("refined").to_pandas().query("is_significant")
    assert significant[["id_a", "id_b"]].to_numpy().tolist() == [["planted_a", "planted_b"]]


def test_the_null_model_leaves_only_the_true_finding_in_each_odd_study(run):
    done = run("6-relatives-and-odd-traits")
    assert done.result("plain").info()["hits"] > 10
    assert done.result("hits").info()["hits"] == 1
    assert best_pair(done.result("hits")) == ("planted_a", "planted_b")
    zeros = done.result("zeros")
    assert zeros.to_pandas().statistic.max() > 28
    assert zeros.to_pandas().p.min() > 0.05 / zeros.info()["pairs_tested"]
    assert done.result("refined").info()["hits"] > 5
    assert done.result("refined").info()["significant"]["hits"] == 0


def test_cluster_scan_is_interrupted_and_continues_to_the_same_hits(run):
    done = run(CLUSTER)
    stopped = done.values["interrupted"]
    whole = done.result("whole")
    assert not stopped["complete"]
    assert 0 < stopped["pairs_done"] < stopped["pairs_tested"]
    continued = [step["pairs"] for step in done.values["history"] if step["run"] == "Continued"]
    assert (continued[0], continued[-1]) == (stopped["pairs_done"], stopped["pairs_tested"])
    assert done.result("in-two-goes").to_arrow().equals(whole.to_arrow())
    assert whole.info()["hits"] > 20
    assert best_pair(whole) == ("planted_a", "planted_b")


def test_cluster_listens_only_with_tls_on_loopback_and_leaves_no_process(run):
    values = run(CLUSTER).values
    # The ports that are still open after the last cell are Jupyter's own.
    others = [address for address in values["listening"] if address not in values["jupyter"]]
    assert {f"tls://{host}:{port}" for host, port in others} == set(values["dask_addresses"])
    assert len(others) == 3
    assert {host for host, _ in values["listening"]} == {"127.0.0.1"}
    assert values["left"] == []


def test_selection_outlasts_structure_in_one_population(run):
    pooled, one_population = (run(QUICKLD).result(name) for name in ("pooled", "one-population"))
    assert best_pair(pooled) == best_pair(one_population) == ("selected_a", "selected_b")

    def far_from_selection(result):
        hits = result.to_pandas()
        best = result.info()["best"][0]
        distance = np.maximum(abs(hits.pos_a - best["pos_a"]), abs(hits.pos_b - best["pos_b"]))
        return (distance > 60_000).sum()

    assert far_from_selection(pooled) > 100
    assert far_from_selection(one_population) == 0


def test_imputation_shrinks_r2_as_the_notebook_says(run):
    scatter = run(QUICKLD).values["scatter"]
    few = scatter["2% missing"]
    many = scatter["20% missing"]
    assert few["share of r2 kept"] == pytest.approx(0.98**4, abs=0.02)
    assert many["share of r2 kept"] == pytest.approx(0.8**4, abs=0.02)
    assert 0 < few["SD of r2 between seeds"] < many["SD of r2 between seeds"] < 0.03


def test_viral_lineages_are_in_ld_from_end_to_end(run):
    result = run(QUICKLD).result("viral-common")
    hits = result.to_pandas()
    assert result.info()["method"] == "haplotype"
    assert hits.n.max() == 1000
    assert (hits.r2[hits.pos_b - hits.pos_a > 20_000] == 1).any()
    assert (hits.dprime.abs() > 0.999).mean() > 0.95


def test_throughput_counts_pairs_as_the_paper_does(run):
    speed = pd.DataFrame(run(QUICKLD).values["speed"])
    n = speed.variants
    assert set(speed["shape"]) == {"one region", "two regions"}
    assert speed.pairs.equals((n * n).where(speed["shape"] == "two regions", n * (n - 1) // 2))


def test_quickld_study_runs_on_other_data(data, tmp_path):
    sequences = np.random.default_rng(0).choice(list("AC"), (40, 30))
    fasta = tmp_path / "own.fasta"
    fasta.write_text("".join(f">s{n}\n{''.join(row)}\n" for n, row in enumerate(sequences)))
    done = execute(
        QUICKLD,
        tmp_path,
        GENOTYPES=data / "snpstats" / "for_exercise.bed",
        REGION_A="10:1-2,000,000",
        REGION_B="10:100,000,000-102,000,000",
        GROUPS=data / "snpstats" / "for_exercise.strata",
        GROUP="CEU",
        ALIGNMENT=fasta,
    )
    pooled, one_population = (done.result(name).info() for name in ("pooled", "one-population"))
    assert (pooled["samples"]["used"], one_population["samples"]["used"]) == (1000, 494)
    assert pooled["hits"] > 10 * one_population["hits"]
    assert done.values["scatter"]["Your data"]["SD of r2 between seeds"] > 0
    assert done.result("viral").info()["pairs_tested"] == 30 * 29 // 2
