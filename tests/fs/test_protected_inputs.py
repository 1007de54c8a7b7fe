"""No command writes over or into its inputs, and a job file replaces only a job's output."""

import re
import shutil
from pathlib import Path

import pytest
from click.testing import CliRunner

import dscan
from dscan import InputError
from dscan.cli.commands import app
from tests.helpers import snapshot
from tests.studies import make_study

STATS = "SNP\tP\tZ\tA1\tA2\n" + "".join(f"v{v}\t1e-{v + 1}\t2\tC\tA\n" for v in range(40))


@pytest.fixture(scope="module")
def made(tmp_path_factory):
    folder, study = tmp_path_factory.mktemp("inputs"), make_study(1, 40, 80)
    study.write_bed(folder / "t.bed")
    study.write_vcf(folder / "t.vcf")
    (folder / "t.vcf.tbi").write_text("an index")
    dscan.import_genotypes(folder / "t.bed", folder / "store")
    for name in ("g.tsv", "m.variants.tsv", "g.png"):
        (folder / name).write_text(STATS)
    (folder / "x.prune.in").write_text("v1\nv2\nv3\nv4\n")
    (folder / "keep.txt").write_text("\n".join(study.samples))
    (folder / "pairs.txt").write_text("1 1\n")
    (folder / "link").symlink_to(folder)
    (folder / "alias").symlink_to(folder / "t.bim")
    pheno = study.write_phenotypes(folder / "p.tsv")
    dscan.epistasis(folder / "t.bed", folder / "hits", pheno=pheno, top=5, ld_width=0)
    dscan.ld(folder / "store", folder / "ld", pairs=folder / "pairs.txt")
    dscan.refine(folder / "hits", folder / "refined")
    return folder


@pytest.mark.parametrize(
    "command",
    [
        "ld-blocks t.bed -o t.bed",
        "ld-blocks t -o t.fam",
        "ld-blocks t.bed -o link/t.bim",
        "ld-blocks link/t.bed -o alias",
        "ld-windows t.vcf -o t.vcf.tbi",
        "ld-windows store --samples keep.txt -o keep.txt",
        "clump t.bed --stats g.tsv -o g.tsv",
        "clump t.bed --stats g.png -o out.clumped --plot g.png",
        "prune store --variants x.prune.in -o x",
        "pca t.bed -o t.fam",
        "ld-decay store -o store/zarr.json",
        "ld-matrix store --stats m.variants.tsv -o m.npy",
        "ld-matrix store -o store/r.zarr",
        "ld store -o store",
        "ld store -o store/hits",
        "ld t.bed --input-b store -o store/variant_id/hits",
        "refine hits -o hits",
        "refine hits -o hits.private/refined",
        "export hits -o t.bed",
        "export hits -o p.tsv",
        "export refined -o t.fam",
        "export hits -o hits/_dscan/manifest.json",
        "export hits -o hits.private/hits.tsv",
        "export ld -o store/zarr.json",
        "export ld --per-pair -o store",
        "plot store --stats g.png -o g.png",
        "plot store -o store/ld.png",
        "report ld -o store/report.html",
        "import t.bed -o t.bim",
        "import t.bed -o store/inner",
        "simulate -o store/study.bed",
    ],
)
def test_an_output_over_or_in_an_input_is_refused(made, monkeypatch, command):
    monkeypatch.chdir(made)
    before = snapshot(made)
    outcome = CliRunner().invoke(app, [*command.split(), "--overwrite"])
    assert isinstance(outcome.exception, InputError)
    assert re.search(" is the input| is inside the | not a dscan result", str(outcome.exception))
    assert snapshot(made) == before


@pytest.fixture
def folder(made, tmp_path, monkeypatch):
    for name in ("t.bed", "t.bim", "t.fam", "g.tsv"):
        shutil.copy(made / name, tmp_path)
    monkeypatch.chdir(tmp_path)


def submit(*scans, **options):
    tables = (f"[[scan]]\n{scan.replace('; ', chr(10))}\n" for scan in scans)
    Path("job.toml").write_text("".join(tables))
    return dscan.submit("job.toml", **options)


def scan(kind, output, *more):
    return "; ".join([f'kind = "{kind}"; input = "t.bed"; output = "{output}"', *more])


@pytest.mark.usefixtures("folder")
class TestJobFiles:
    @pytest.mark.parametrize(
        "scans",
        [
            [scan("ld-blocks", "job.toml")],
            [scan("clump", "a", 'stats = "g.tsv"'), scan("ld-blocks", "g.tsv")],
            [
                scan("ld-blocks", "t.bed").replace('t = "t.bed"; o', 't = "u.vcf"; o'),
                scan("ld", "a"),
            ],
        ],
    )
    def test_no_job_writes_over_the_file_or_another_jobs_input(self, scans):
        make_study(2).write_vcf("u.vcf")
        kept = {name: Path(name).read_bytes() for name in ("t.bed", "g.tsv")}
        with pytest.raises(InputError, match="is the input"):
            submit(*scans, overwrite=True)
        assert {name: Path(name).read_bytes() for name in kept} == kept
        assert "[[scan]]" in Path("job.toml").read_text()

    KINDS = (
        ("ld-blocks", "notes.txt", "notes.txt", ""),
        ("ld-windows", "notes.txt", "notes.txt", ""),
        ("ld-decay", "notes.txt.gz", "notes.txt.gz", ""),
        ("clump", "notes.txt", "notes.txt", 'stats = "g.tsv"'),
        ("pca", "notes.txt", "notes.txt", "pcs = 2"),
        ("ld-matrix", "notes.txt", "notes.txt", ""),
        ("ld-matrix", "notes.npy", "notes.npy", ""),
        ("prune", "notes", "notes.prune.in", ""),
        ("ld-score", "notes", "notes.l2.ldscore.gz", "window_kb = 5"),
    )

    @pytest.mark.parametrize(("kind", "output", "file", "options"), KINDS)
    def test_overwrite_replaces_a_jobs_output_and_no_other_file(self, kind, output, file, options):
        job = scan(kind, output, "overwrite = true", options)
        Path(file).write_text("1 thing to do\n")
        with pytest.raises(InputError, match=f"{file} exists"):
            submit(job)
        assert Path(file).read_text() == "1 thing to do\n"

        Path(file).unlink()
        submit(job)
        first = Path(file).read_bytes()
        # As the manual says, a file whose record was deleted needs `overwrite = true`.
        shutil.rmtree(next(Path().glob(".dscan-*-job")))
        submit(job)
        assert Path(file).read_bytes() == first

        Path(file).write_text("mine now\n")
        with pytest.raises(InputError, match=f"{file} exists"):
            submit(job)
        assert Path(file).read_text() == "mine now\n"

    def test_overwrite_replaces_the_output_of_another_kind_of_job(self):
        submit(scan("ld-blocks", "out.txt"))
        with pytest.raises(InputError, match="exists"):
            submit(scan("ld-windows", "out.txt"))
        submit(scan("ld-windows", "out.txt", "overwrite = true"))
        assert Path("out.txt").read_text().startswith("chrom")

    def test_no_output_is_another_ones_private_folder(self):
        with pytest.raises(InputError, match=r"scan 2: .* another scan's"):
            submit(scan("ld", "a"), scan("ld", "a.private"))


@pytest.mark.usefixtures("folder")
def test_an_input_may_lie_beside_the_parts_and_an_output_may_be_named_as_its_prefix():
    dscan.ld("t", "t")
    Path("t/_keep.txt").write_text("v1\nv2\nv3\nv4\nv5\nv6\n")
    assert dscan.ld("t.bed", "t", variants="t/_keep.txt", overwrite=True).complete
    inner = Path("t/_keep.txt").rename("t/_dscan/keep.txt")
    with pytest.raises(InputError, match="would be replaced"):
        dscan.ld("t.bed", "t", variants=inner, overwrite=True)


@pytest.mark.usefixtures("folder")
def test_a_scan_of_its_own_import_keeps_that():
    dscan.ld("t.bed", "out")
    (store,) = Path("out.private").glob("input-*")
    assert dscan.epistasis(store, "out", top=3, ld_width=0, overwrite=True).complete
    assert dscan.verify(store) == []


@pytest.mark.usefixtures("folder")
def test_files_that_are_named_like_imports_are_the_users():
    Path("out.private").mkdir()
    own = make_study(2).write_vcf("out.private/input-genotypes.vcf")
    with pytest.raises(InputError, match="holds something else"):
        dscan.ld(own, "out", overwrite=True)
    own = own.rename("input-genotypes.vcf")
    dscan.ld("t.bed", "out")
    own = own.rename("out.private/input-genotypes.vcf")
    assert dscan.ld(own, "out", overwrite=True).complete
    assert own.exists()


@pytest.mark.usefixtures("folder")
@pytest.mark.parametrize(
    ("job", "file"),
    [
        (scan("pca", "x", "pcs = 2"), "x.png"),
        (scan("pca", "x", "pcs = 2"), "x.eigenval"),
        (scan("prune", "x"), "x.prune.out"),
        (scan("ld-matrix", "x.npy"), "x.variants.tsv"),
    ],
)
def test_overwrite_spares_a_users_file_beside_a_jobs_own(job, file):
    submit(job)
    Path(file).write_text("my own work\n")
    with pytest.raises(InputError, match="exists"):
        submit(f"{job}; overwrite = true")
    assert Path(file).read_text() == "my own work\n"
