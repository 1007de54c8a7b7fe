import contextlib
import gzip
import json
import os
import pty
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import pytest

import dscan
from dscan.cli import demo
from dscan.messages.progress import ignore
from tests.helpers import run, snapshot
from tests.studies import make_study


def test_import_scan_info_and_export(tmp_path):
    study = make_study(1, contigs=("chr1", "chr2"))
    study.write_vcf(tmp_path / "in.vcf")
    study.write_phenotypes(tmp_path / "pheno.tsv")

    def output_of(command):
        done = run(*command.split(), cwd=tmp_path)
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout

    assert "chr1, chr2" in output_of("import in.vcf -o store")
    assert json.loads(output_of("info store --json"))["variants"] == 60
    summary = output_of("epistasis store -o hits --pheno pheno.tsv --max-p 0.5 --ld-width 2")
    for words in ["45 cases, 45 controls", "do not vary", "chi8", "p <= 0.5", "Best", "cpu ("]:
        assert words in summary
    assert output_of("info hits") == summary
    assert output_of("ld in.vcf -o ld --region 1 --region-b 2:1-1,000,000 --quiet") == ""
    output_of("export ld -o ld.tsv")
    hits = pd.read_csv(tmp_path / "ld.tsv", sep="\t")
    info = json.loads(output_of("info ld --json"))
    assert set(zip(hits.chrom_a, hits.chrom_b, strict=True)) == {("chr1", "chr2")}
    assert (info["complete"], info["hits"], info["pairs_done"]) == (
        True,
        len(hits),
        info["pairs_tested"],
    )
    assert {"device", "pairs_done", "seconds"} <= info["workers"][0].keys()


def test_the_demo_finds_its_planted_pair_and_can_run_again(tmp_path, monkeypatch):
    # The first run only has to leave its files, so its study is small.
    monkeypatch.setitem(demo._GENOME, "variants", 150)
    monkeypatch.setattr(demo, "_REGION", "2")
    demo.run_demo(tmp_path / "dscan-demo", ignore)
    done = run("demo", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    best = dscan.open_result(tmp_path / "dscan-demo/epistasis").to_pandas().iloc[0]
    assert (best.id_a, best.id_b) == ("planted_a", "planted_b")
    assert "The planted pair is the best hit" in done.stdout
    for picture in ("dscan-demo/epistasis.png", "dscan-demo/ld.png"):
        assert picture in done.stdout
        assert (tmp_path / picture).read_bytes().startswith(b"\x89PNG")


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bad")
    study = make_study(1)
    vcf = study.write_vcf(folder / "in.vcf")
    (folder / "cut.vcf.gz").write_bytes(gzip.compress(vcf.read_bytes())[:-40])
    study.status[:] = 1
    study.write_bed(folder / "cases.bed")
    (folder / "mine").mkdir()
    (folder / "mine" / "thesis.txt").write_text("irreplaceable")
    return folder


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("import cut.vcf.gz -o new/store", "truncated"),
        ("ld cut.vcf.gz -o new/out", "truncated"),
        ("ld absent.vcf -o out", "does not exist"),
        ("ld mine/thesis.txt -o out", "neither a VCF nor"),
        ("ld in.vcf -o out --region 7", "no contig '7'. Choose one of: 1."),
        ("ld in.vcf -o out --min-r2 1.5", "--min-r2 must be"),
        ("ld in.vcf -o out --exclude-samples absent", "a file that exists, not 'absent'"),
        ("ld in.vcf -o out --exclude-variants v1 --exclude-variants v2", "a file that exists"),
        ("ld in.vcf -o out --samples absent", "a file that exists"),
        ("ld in.vcf -o out --variants absent", "a file that exists"),
        ("epistasis cases.bed -o out", "no controls"),
        ("epistasis in.vcf -o out", "--pheno"),
        ("epistasis cases.bed -o out --alpha 0", "--alpha must be"),
        ("ld in.vcf -o mine --overwrite", "not a dscan result"),
        ("ld in.vcf -o in.vcf", "not a dscan result"),
        ("ld in.vcf -o in.vcf/out", "Cannot create"),
        ("import in.vcf -o mine --overwrite", "not a dscan store"),
        ("ld in.vcf -o out --memory 8000", "--memory must be a size with its unit"),
        ("ld in.vcf -o new/out --memory 100MB", "Give --memory 400MB"),
        ("ld in.vcf -o out --scheduler dask.json", "use --scheduler-file"),
        ("ld in.vcf -o out --scheduler tls://127.0.0.1:1", "Give --tls-ca-file"),
        ("ld in.vcf -o gs://bucket/out", "gs:// address cannot be used"),
        ("submit absent.toml", "Cannot read"),
        ("demo mine", "holds something else"),
        ("info mine", "neither a store nor a result"),
        ("export mine -o out.tsv", "not a dscan result"),
    ],
)
def test_bad_input_gets_one_message_and_changes_nothing(files, command, message):
    before = snapshot(files)
    done = run(*command.split(), cwd=files)
    assert (done.returncode, done.stdout) == (2, "")
    (line,) = done.stderr.splitlines()
    assert line.startswith("Error: ")
    assert message in line
    assert snapshot(files) == before


@pytest.mark.parametrize("command", ["--help", "epistasis --help", "--version"])
def test_help_imports_nothing_heavy(command):
    done = run(*command.split(), env={"PYTHONPROFILEIMPORTTIME": "1"})
    imported = {
        line.rpartition("|")[2].strip().partition(".")[0] for line in done.stderr.splitlines()
    }
    assert done.returncode == 0
    assert "click" in imported
    assert not imported & {"dask", "distributed", "zarr", "pyarrow", "numpy", "pandas"}


@pytest.mark.parametrize("terminal", [False, True])
def test_progress_is_a_bar_on_a_terminal_and_plain_lines_elsewhere(tmp_path, terminal):
    make_study(1).write_vcf(tmp_path / "in.vcf")
    code = (
        "from dscan.cli import console, main;"
        "console.TERMINAL_SECONDS = console.PLAIN_SECONDS = (0, 0); main()"
    )
    ours, theirs = pty.openpty() if terminal else os.pipe()
    command = [sys.executable, "-c", code, "ld", "in.vcf", "-o", "out"]
    environment = os.environ | {"TERM": "xterm"}
    with subprocess.Popen(
        command, cwd=tmp_path, stdout=subprocess.PIPE, stderr=theirs, env=environment
    ) as child:
        os.close(theirs)
        text = b""
        with contextlib.suppress(OSError), open(ours, "rb", buffering=0) as stderr:
            while piece := stderr.read(4096):
                text += piece
        assert b"Scanning" not in child.stdout.read()
    assert b"pairs/s" in text
    assert (b"\x1b[" in text) == terminal


def test_a_checkout_without_the_extension_says_why(tmp_path):
    shutil.copytree(
        Path(dscan.__file__).parent, tmp_path / "dscan", ignore=shutil.ignore_patterns("*.so")
    )
    done = subprocess.run(
        [sys.executable, "-S", "-c", "import dscan.native"],
        cwd=tmp_path,
        capture_output=True,
        text=True,
    )
    assert "hides the installed package" in done.stderr
