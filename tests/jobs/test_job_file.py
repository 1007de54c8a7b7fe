import re

import pytest

import dscan
from dscan import InputError
from dscan.analyses import find_analysis
from dscan.fs import LocalFolder
from dscan.jobs.job_file import read_job_file
from tests.helpers import run, snapshot
from tests.studies import make_study

JOB = """
[cluster]
threads = 2
memory = "2GB"

[[scan]]
kind = "epistasis"
input = "data/in.vcf"
output = "results/hits"
pheno = "data/pheno.tsv"
max_p = 0.5
ld_width = 2

[[scan]]
kind = "ld"
input = "data/in.vcf"
output = "results/ld"
region = "1"
min_r2 = 0.1
"""


@pytest.fixture
def job(tmp_path):
    study = make_study(1, contigs=("1", "2"))
    data = tmp_path / "project" / "data"
    data.mkdir(parents=True)
    study.write_vcf(data / "in.vcf")
    study.write_phenotypes(data / "pheno.tsv")
    (data.parent / "job.toml").write_text(JOB)
    return data.parent / "job.toml"


def test_a_job_file_gives_the_rows_of_its_scans_and_is_run_once(job, tmp_path):
    done = run("submit", "project/job.toml", cwd=tmp_path)
    assert done.returncode == 0, done.stderr
    assert done.stdout.count("(complete)") == 2
    vcf = job.parent / "data/in.vcf"
    pheno = job.parent / "data/pheno.tsv"
    expected = [
        dscan.epistasis(vcf, tmp_path / "hits", pheno=pheno, max_p=0.5, ld_width=2),
        dscan.ld(vcf, tmp_path / "ld", region="1", min_r2=0.1),
    ]
    assert len(list(job.parent.rglob("input-*.zarr"))) == 1
    before = snapshot(job.parent)
    for result, alone in zip(dscan.submit(job), expected, strict=True):
        assert len(alone.to_arrow()) > 0
        assert result.to_arrow().equals(alone.to_arrow())
    assert snapshot(job.parent) == before


def test_an_interrupted_job_continues_with_every_scan(job, caplog):
    def interrupt(progress):
        if progress.stage == "scan":
            raise KeyboardInterrupt

    dscan.submit(job)
    job.write_text(JOB.replace("0.1", "0.3"))
    with pytest.raises(InputError, match=r"scan 2.*different job"):
        dscan.submit(job)
    with pytest.raises(KeyboardInterrupt):
        dscan.submit(job, overwrite=True, progress=interrupt)
    assert len(dscan.open_result(job.parent / "results/ld").to_dask()) == 0
    assert "is unfinished" in caplog.text
    results = dscan.submit(job, threads=1)
    assert [result.complete for result in results] == [True, True]
    assert results[1].to_pandas().r2.min() >= 0.3


def test_the_scheduler_comes_from_the_file_or_the_command(rig, job):
    rig.scheduler()
    rig.workers(1)
    job.write_text(JOB.replace("threads = 2", 'scheduler_file = "../rig/scheduler.json"'))
    names = {worker["name"] for r in dscan.submit(job) for worker in r.info()["workers"]}
    job.write_text(JOB)
    again = dscan.submit(job, scheduler=rig.address, overwrite=True)
    assert {worker["name"] for r in again for worker in r.info()["workers"]} == names
    assert len(names) == 1


SLURM = '[[cluster.slurm]]\ncores = 2\nmemory = "4GB"'


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("min_r2 = 0.1", "min_r2 = 7", "scan 2: min_r2 must be a number"),
        ("min_r2", "min-r2", "scan 2: There is no option 'min-r2'. Did you mean min_r2?"),
        ("min_r2 = 0.1", "threads = 1", "Move it to [cluster]"),
        ('"ld"', '"LD"', 'scan 2: kind must be one of "epistasis", "ld", "refine"'),
        ('output = "results/ld"', "", "scan 2: It has no output"),
        ("results/ld", "results/../results/hits", "is also another scan's"),
        ("results/ld", "results/hits/ld", "is inside another scan's"),
        ("results/ld", "data", "not a dscan result"),
        ('region = "1"', 'region = "9"', "scan 2: There is no contig '9'"),
        ("min_r2 = 0.1", "window_kb = 0\nmaf = 0.5", "scan 2: No pair is left"),
        ("data/pheno.tsv", "pheno.tsv", "scan 1: pheno must be a file that exists"),
        ('"2GB"', "2000", "[cluster]: memory must be a size"),
        ('"2GB"', '"200MB"', "scan 1: This import needs"),
        ('"2GB"', '"410MB"', "scan 1: This scan needs"),
        ('"2GB"', "2GB", "(at line 4, column"),
        ("threads", "thread", "Did you mean threads?"),
        ("[cluster]", "", "at its top level"),
        ("[cluster]", "[[cluster]]", "single brackets"),
        ('memory = "2GB"', SLURM, "Name the network interface"),
        ('memory = "2GB"', f'interface = "none0"\n{SLURM}', "no network interface none0"),
        ('memory = "2GB"', f"{SLURM}\nqueue = 'a b'", "slurm table 1: queue must be"),
        ('memory = "2GB"', f'scheduler = "127.0.0.1:1"\n{SLURM}', "both a scheduler and Slurm"),
        (JOB, "", "has no [[scan]]"),
        pytest.param("0.1", "[" * 5000, "line 19: lists or tables are nested", id="deep lists"),
        pytest.param("0.1", "{a=" * 5000, "line 19: lists or tables are nested", id="deep tables"),
        pytest.param("min_r2", "'a'." * 10**5 + "a", "line 19: lists or tables", id="deep key"),
        pytest.param("0.1", "9" * 400, "line 19: a number or key has more", id="400 digits"),
        pytest.param("0.1", "0x" + "f" * 5000, "line 19: a number or key", id="5,000 digits"),
        pytest.param(JOB, "[[scan]]\n" * 10_001, "more than 10,000 scans", id="many scans"),
        ("0.1", "1e999", "scan 2: min_r2 must be a number"),
        ("ld_width = 2", f"ld_width = {10**30}", "scan 1: ld_width must be at most"),
        ("results/ld", r"results/\u0000", "scan 2: output holds a NUL"),
        ("data/in.vcf", r"~\u0000", "scan 1: input holds a NUL"),
        ("data/pheno.tsv", r"data/\u0000", "scan 1: pheno holds a NUL"),
        ("threads = 2", r'scheduler_file = "~\u0000"', "[cluster]: scheduler_file holds a NUL"),
        ('memory = "2GB"', SLURM + '\nqueue = "\\u0000"', "slurm table 1: queue holds a NUL"),
    ],
)
def test_a_mistake_anywhere_is_found_before_any_result_changes(job, old, new, message):
    job.write_text(JOB.replace(old, new))
    before = snapshot(job.parent)
    with pytest.raises(InputError, match=re.escape(message)):
        dscan.submit(job)
    assert snapshot(job.parent) == before


def test_brackets_and_digits_in_text_and_comments_are_within_the_limits(job):
    noise = "[{." * 200 + "9" * 200
    names = (
        f"""["v1", "v2", "a\\"{noise}", '{noise}', \'\'\'{noise}\n{noise}\'\'\']  # it's {noise}"""
    )
    job.write_text(JOB.replace("min_r2 = 0.1", f"set_a = {names}"))
    assert len(dscan.submit(job, dry_run=True)) == 2


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_job_file_from_windows_is_read(job, encoding):
    job.write_bytes(JOB.replace("\n", "\r\n").encode(encoding))
    assert [result.complete for result in dscan.submit(job)] == [True, True]


def test_overwrite_in_the_file_replaces_another_job_and_never_its_own(job):
    dscan.submit(job)
    job.write_text(JOB.replace("min_r2 = 0.1", "min_r2 = 0.3\noverwrite = true"))
    assert dscan.submit(job)[1].info()["options"]["min_r2"] == 0.3
    before = snapshot(job.parent)
    dscan.submit(job)
    assert snapshot(job.parent) == before


def test_a_list_of_conditions_lies_beside_the_file_and_only_its_readers_wait(tmp_path):
    make_study(1).write_bed(tmp_path / "in.bed")
    (tmp_path / "known.txt").write_text("v7\n")
    (job := tmp_path / "job.toml").write_text(
        '[[scan]]\nkind = "epistasis"\ninput = "in.bed"\noutput = "hits"\ntop = 3\nld_width = 0\n'
        '[[scan]]\nkind = "ld-decay"\ninput = "in.bed"\noutput = "decay.tsv"\n'
        '[[scan]]\nkind = "refine"\ninput = "hits"\noutput = "refined"\ncondition = "known.txt"\n'
    )
    assert "v7" in str(dscan.submit(job)[2])
    (tmp_path / "decay.tsv").unlink()
    assert "yet to write" not in str(dscan.submit(job, dry_run=True)[2])


def write_scans(folder, *scans):
    """Write a job file with a [[scan]] table for each dict."""
    lines = []
    for scan in scans:
        lines += ["[[scan]]", *(f'{key} = "{value}"' for key, value in scan.items())]
    (folder / "job.toml").write_text("\n".join(lines))
    return folder / "job.toml"


def test_a_scan_may_name_a_side_file_that_an_earlier_scan_will_write(tmp_path):
    make_study(1).write_bed(tmp_path / "in.bed")
    prune = {"kind": "prune", "input": "in.bed", "output": "thin"}
    matrix = {
        "kind": "ld-matrix",
        "input": "in.bed",
        "output": "r.npy",
        "variants": "thin.prune.in",
    }
    with pytest.raises(InputError, match="scan 1: variants must be a file that exists"):
        dscan.submit(write_scans(tmp_path, matrix, prune))
    _, result = dscan.submit(write_scans(tmp_path, prune, matrix))
    assert result.variants.id.tolist() == (tmp_path / "thin.prune.in").read_text().split()


def test_a_scan_may_not_read_a_later_scan_s_output(tmp_path):
    refine = {"kind": "refine", "input": "hits", "output": "refined"}
    scan = {"kind": "epistasis", "input": "in.bed", "output": "hits"}
    with pytest.raises(InputError, match="scan 1: It reads a later scan's output"):
        dscan.submit(write_scans(tmp_path, refine, scan))


def test_each_scan_of_a_long_chain_is_looked_at_a_fixed_number_of_times(tmp_path, monkeypatch):
    resolved = []
    resolve = LocalFolder.resolved
    monkeypatch.setattr(
        LocalFolder, "resolved", lambda path: resolved.append(path) or resolve(path)
    )
    lookups_per_scan = set()
    # The longer chain is deeper than Python's recursion limit.
    for length in (10, 1200):
        resolved.clear()
        scans = [{"kind": "ld", "input": f"r{n}", "output": f"r{n + 1}"} for n in range(length)]
        job_file = read_job_file(write_scans(tmp_path, *scans), {}, False, False, find_analysis)
        assert job_file.requests[-1].needs == (job_file.requests[-2],)
        lookups_per_scan.add(len(resolved) / length)
    assert len(lookups_per_scan) == 1
