"""Users' names in text tables: never a formula, always one cell, and the same when read back."""

import csv
import gzip
import re
import subprocess
import sys
from types import SimpleNamespace
from urllib.parse import unquote

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

import dscan
from dscan.analyses.matrix.text import read_variants
from dscan.results.text import Column, plink_layout, tsv_layout, write_table
from tests.studies import make_study

NAMES = ["=1+1", "+cmd", "-2+3", "@SUM(A1)", "'=1+1", " =lead", '"open', '"=1+1"', 'in"ner']
NAMES += ["v1,v2", "v1|v2", "v1;v2", "v1%2Cv2", "x(1)", "a,=b|@c", "two words", "no\xa0break"]
NAMES += ["a\rb", "-", "-7", "#hash", "v1", "v2", "müller", "in case", "in_case"]
IDS = [*NAMES, "."]
CONTIG = '=c "1",x'
REF = "+T"
ALT = "-"
GROUPS = ["=SUM(A1)", '"north, far']
ANNOTATIONS = ["=cost", '"in exon']
# Most positions have two variants, so that only their names tell them apart.
POSITIONS = [100 * ((offset + 3) // 2) for offset in range(len(NAMES))] + [5000]


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    """Run every command on variants and samples that have the names above, all in strong LD."""
    folder = tmp_path_factory.mktemp("hostile")
    rng = np.random.default_rng(0)
    samples = [*NAMES, *(f"s{number}" for number in range(174))]
    calls = np.tile(rng.binomial(2, 0.4, len(samples)), (len(IDS), 1))
    calls[np.arange(len(IDS)), np.arange(len(IDS))] = -1
    store = dscan.from_array(
        calls,
        folder / "store",
        samples=samples,
        phenotype=np.arange(len(samples)) % 2,
        ids=IDS,
        contigs=CONTIG,
        positions=POSITIONS,
        ref=[REF if name == "." else "A" + "C" * offset for offset, name in enumerate(IDS)],
        alt=ALT,
    )
    hits = dscan.ld(store, folder / "ld", min_r2=0)
    hits.export(folder / "ld.tsv")
    hits.export(folder / "ld.ld", format="plink")
    pairs = dscan.epistasis(store, folder / "epi", ld_width=0, max_p=1)
    pairs.export(folder / "epi.tsv")
    pairs.export(folder / "epi.cc", format="plink")
    components = dscan.pca(store, folder / "pca.eigenvec", pcs=1, max_r2=1)
    dscan.prune(store, folder / "all", max_r2=1)
    dscan.prune(store, folder / "few")
    stats = pd.DataFrame({"CHR": CONTIG, "BP": POSITIONS, "P": np.linspace(1e-9, 1e-5, len(IDS))})
    stats[["A1", "A2"]] = store.variants()[["alt", "ref"]]
    dscan.clump(store, folder / "one.clumped", stats=stats)
    dscan.clump(store, folder / "each.clumped", stats=stats, min_r2=1)
    dscan.ld_blocks(store, folder / "x.blocks.det")
    weights = pd.DataFrame(1, range(len(IDS)), ANNOTATIONS)
    weights.to_csv(folder / "annot", sep="\t", index=False)
    dscan.ld_score(store, folder / "x", window_kb=10, annotations=folder / "annot")
    dscan.ld_windows(store, folder / "windows.tsv")
    dscan.ld_decay(store, folder / "decay.tsv", groups=pd.Series(GROUPS * 100, samples))
    dscan.ld_matrix(store, folder / "m.npy")
    return SimpleNamespace(folder=folder, store=store, samples=samples, components=components)


def cells_of(path, separator):
    """Split a file as a spreadsheet does."""
    with (gzip.open if path.suffix == ".gz" else open)(path, "rt", newline="") as file:
        return list(csv.reader(file, delimiter=separator, skipinitialspace=separator == " "))


def is_formula(cell):
    return bool(re.match(r"\s*[-=+@].", cell)) and not re.fullmatch(r"-[\d.]+(e[-+]?\d+)?", cell)


def unescaped(cell):
    return re.sub(r"^'(?=['\s]*[-=+@])", "", cell)


def as_words(names):
    return [re.sub(r"\s", "_", name) for name in names]


def in_lists():
    """Name the variants as the tools do: by position, if the ID is missing or not unique."""
    names = list(IDS)
    for name in ("in case", "in_case", "."):
        offset = IDS.index(name)
        ref = REF if name == "." else "A" + "C" * offset
        names[offset] = f"{CONTIG}:{POSITIONS[offset]}:{ref}:{ALT}"
    return as_words(names)


@pytest.mark.parametrize(
    ("name", "separator", "expected"),
    [
        ("ld.tsv", "\t", {"id_a": IDS[:-1], "chrom_b": [CONTIG], "alt_a": [ALT]}),
        ("epi.tsv", "\t", {"id_b": IDS[1:], "chrom_a": [CONTIG]}),
        ("ld.ld", " ", {"SNP_A": as_words(IDS[:-1]), "CHR_B": as_words([CONTIG])}),
        ("epi.cc", " ", {"SNP2": as_words(IDS[1:]), "CHR1": as_words([CONTIG])}),
        ("pca.eigenvec", "\t", {"IID": NAMES}),
        ("all.prune.in", " ", {0: in_lists()}),
        ("few.prune.out", " ", {}),
        ("each.clumped", " ", {"SNP": in_lists(), "CHR": as_words([CONTIG])}),
        ("one.clumped", " ", {"SNP": IDS[:1]}),
        ("x.blocks.det", " ", {"CHR": as_words([CONTIG])}),
        ("x.l2.ldscore.gz", "\t", {"SNP": in_lists(), "=costL2": [], '"in_exonL2': []}),
        ("windows.tsv", "\t", {"chrom": [CONTIG]}),
        ("decay.tsv", "\t", {"group": GROUPS}),
        ("m.variants.tsv", "\t", {"id": IDS, "ref": [REF], "counted_allele": [ALT]}),
    ],
)
def test_a_name_is_one_cell_and_no_formula(study, name, separator, expected):
    rows = cells_of(study.folder / name, separator)
    assert len(rows) > 1
    assert len({len(row) for row in rows}) == 1
    assert not [cell for row in rows for cell in row if is_formula(cell)]
    table = pd.read_csv(
        study.folder / name,
        sep=r"\s+" if separator == " " else separator,
        header=None if "prune" in name else 0,
        dtype=str,
        keep_default_na=False,
    )
    table = table.rename(columns=lambda heading: heading and unescaped(heading))
    for column, names in expected.items():
        assert set(table[column].map(unescaped)) >= set(names)


@pytest.mark.parametrize(
    ("name", "separator", "suffix", "first"),
    [("one.clumped", ",", "(1)", 1), ("x.blocks.det", "|", "", 0)],
)
def test_a_name_is_one_member_of_a_list(study, name, separator, suffix, first):
    _, row = cells_of(study.folder / name, " ")
    members = row[-1].split(separator)
    assert not [member for member in members if is_formula(member)]
    names = [unquote(unescaped(member.removesuffix(suffix))) for member in members]
    assert names == in_lists()[first:]


@pytest.mark.parametrize(
    "name", ["all.prune.in", "each.clumped", "x.blocks.det", "x.l2.ldscore.gz", "m.variants.tsv"]
)
def test_a_table_is_read_back_as_a_list_of_its_variants(study, name):
    matrix = dscan.ld_matrix(study.store, variants=study.folder / name)
    assert matrix.variants.id.tolist() == IDS


@pytest.mark.parametrize("offset", range(len(IDS)))
def test_each_line_of_a_pruned_list_is_its_own_variant(study, tmp_path, offset):
    line = (study.folder / "all.prune.in").read_text().splitlines()[offset]
    (tmp_path / "one").write_text(f"{line}\n")
    assert study.store.variants(variants=tmp_path / "one").id.tolist() == [IDS[offset]]


def test_a_list_that_is_not_escaped_means_its_names_as_they_are(study):
    for names in (["=1+1", "'=1+1"], ["in_case"], ["in case", "v1%2Cv2"]):
        assert set(study.store.variants(variants=names).id) == set(names)


@pytest.mark.parametrize("name", ["ld.tsv", "ld.ld"])
def test_exported_hits_are_read_back_as_the_same_pairs(study, name):
    again = dscan.ld(study.store, variant_pairs=study.folder / name, min_r2=0).to_pandas()
    expected = {(a, b) for b in range(len(IDS)) for a in range(b)}
    if name == "ld.ld":
        # A PLINK report has only underscores to tell these two apart by.
        expected = {pair for pair in expected if IDS.index("in case") not in pair}
    assert set(zip(again.index_a, again.index_b, strict=True)) == expected


def test_clumps_are_read_back_as_statistics(study):
    again = dscan.clump(study.store, stats=study.folder / "each.clumped", min_r2=1)
    assert again.to_pandas()["index"].tolist() == list(range(len(IDS)))


def test_blocks_are_read_back_by_a_picture(study):
    figure = dscan.plot(study.folder / "m.npy", blocks=str(study.folder / "x.blocks.det"))
    (lines,) = (drawn for drawn in figure.axes[0].collections if drawn.get_label() == "blocks")
    assert len(lines.get_segments()) == 1


def test_a_matrix_s_variants_are_read_back_exactly(study):
    table = read_variants(study.folder / "m.variants.tsv")
    for name in ("chrom", "id", "ref", "alt"):
        assert table[name].tolist() == study.store.variants()[name].tolist()


def test_components_are_read_back_as_each_sample_s_covariates(study):
    read_back = dscan.ld_matrix(study.store, covar=study.folder / "pca.eigenvec")
    assert read_back.info()["samples"]["used"] == len(study.samples)
    in_order = study.components.to_pandas()[["PC1"]].to_numpy()
    expected = dscan.ld_matrix(study.store, covar=in_order)
    np.testing.assert_allclose(read_back.r, expected.r, atol=1e-6)


def test_escaped_families_tell_samples_of_one_name_apart(tmp_path):
    bed = make_study(1, 30, 40).write_bed(tmp_path / "in.bed")
    families = ["=f", "-9", '"f', "@f"]
    lines = (f"{families[n % 4]} +{n // 4} 0 0 0 1\n" for n in range(40))
    bed.with_suffix(".fam").write_text("".join(lines))
    dscan.pca(bed, tmp_path / "pcs.tsv", pcs=1, max_r2=1)
    assert dscan.ld_matrix(bed, covar=tmp_path / "pcs.tsv").info()["samples"]["used"] == 40


ORDINARY = [
    "rs1",
    "-",
    "-12",
    "1:5:A:<DEL>",
    "rs1;rs2",
    "rs1,rs2",
    "a|b",
    "c.1(A>G)",
    "5'UTR",
    "9%",
]


@pytest.mark.parametrize("layout", [tsv_layout(["id"]), plink_layout({"id": Column("id")})])
def test_ordinary_oddities_are_written_as_they_are(tmp_path, layout):
    rows = pa.table({"id": ["=left out", *ORDINARY]}).slice(1)
    write_table(tmp_path / "out", rows, layout)
    assert (tmp_path / "out").read_text().split("\n") == ["id", *ORDINARY, ""]


def test_tabs_and_line_breaks_stay_within_their_cell(tmp_path):
    names = ["a\tb", "a\nb", "\t=b", ""]
    write_table(
        tmp_path / "out", pa.table({"a\tb": names, "n": range(4)}), tsv_layout(["a\tb", "n"])
    )
    rows = cells_of(tmp_path / "out", "\t")
    assert [row[0] for row in rows] == ["a\tb", "a\tb", "a\nb", "'\t=b", ""]


def test_plink_extracts_a_pruned_list_and_a_warning_names_what_it_cannot(tmp_path, program):
    ids = [*ORDINARY, 'in"ner', "=1+1"]
    bed = make_study(1, len(ids), 40).write_bed(tmp_path / "in.bed")
    lines = (f"1\t{name}\t0\t{position}\tC\tA\n" for position, name in enumerate(ids, 1))
    bed.with_suffix(".bim").write_text("".join(lines))
    (warning,) = dscan.prune(bed, tmp_path / "x", max_r2=1).info()["warnings"]
    assert "1 ID in an escaped form" in warning
    assert "=1+1" in warning
    words = ["--bfile", "in", "--extract", "x.prune.in", "--write-snplist"]
    subprocess.run([program("plink1.9"), *words], cwd=tmp_path, check=True, capture_output=True)
    kept = dscan.prune(bed, max_r2=1).to_pandas().query("kept").id
    assert len(kept) > 9
    assert (tmp_path / "plink.snplist").read_text().split() == [n for n in kept if n != "=1+1"]


def test_writing_does_not_import_pandas(study, tmp_path):
    code = (
        "import sys, dscan; dscan.ld_matrix(sys.argv[1], 'm.ld'); dscan.prune(sys.argv[1], 'p');"
        "assert 'pandas' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", code, study.store.path], cwd=tmp_path, check=True)
