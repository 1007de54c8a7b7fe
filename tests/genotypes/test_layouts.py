"""The many ways in which tables, alignments and PLINK's files are laid out, whole and damaged."""

import gzip
import lzma
import subprocess

import numpy as np
import pytest

from dscan import InputError
from tests.genotypes import writers
from tests.genotypes.oracles import fingerprint, labels
from tests.helpers import stored_genotypes
from tests.studies import make_study

CALLS = [[0, 2, 1], [1, -1, 0]]


@pytest.fixture(scope="module")
def study():
    return make_study(3, 40, 30, phased=False)


@pytest.mark.parametrize(
    ("text", "options"),
    [
        ("taxa,x,y\na,0,1\nb,2,NA\nc,1,0\n", {}),
        ('"","rs1","rs2"\n"a",0,1\n"b",2,NA\n"c",1,0\n', {}),
        ('"rs1" "rs2"\n"a" 0 1\n"b" 2 NA\n"c" 1 0\n', {}),
        ("My table\n\nFID IID sex x y status\nf a 1 0 1 1\nf b 2 2 . 0\nf c 1 1 0 0\n", {}),
        ('Sample ID;note;x;y\na;"one\r\nb;1;1";0,0;1\nb;"x;y";2;\nc;z;1;0\n;;;\n', {}),
        ("line\tx\ty\na\t-1\t0\nb\t1\tNA\nc\t0\t-1\n", {"coding": "-1/0/1"}),
        ("line x y\na 0.02 0.97\nb 2 0.5\nc 1.04 0\n", {"coding": "0/1/2"}),
        ("line x y\na AA Y\nb G/G NN\nc AG C\n", {}),
        ("taxa,x,y,note\na,0,1,fine\nb,2,NA,redone\nc,1,0,fine\n", {}),
        ("marker,a,b,c\nx,0,2,1\ny,1,NA,0\n", {}),
        (",a,b,c\nchr1:5,0,2,1\nchr1:9,1,NA,0\n", {}),
        ("id,a,b,c\nx,0,2,1\ny,1,NA,0\n", {"rows": "variants"}),
        ("a 0 1\nb 2 -1\nc 1 0\n", {"rows": "samples"}),
    ],
)
def test_a_table_with_names_may_lie_either_way(load, text, options):
    store = load(text, **options)
    assert (store.samples, stored_genotypes(store).tolist()) == (["a", "b", "c"], CALLS)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("id,a,b\nx,0,2\ny,1,0\n", r"rows \(such as x, y\) are samples or variants.*--rows"),
        ("taxa,a,b\nrs1,0,2\nrs2,1,0\n", "are samples or variants"),
        ("taxa,x,y\na,0,1\nb,1,0.5\n", "line 3, column 3: '0.5' is not.*--coding"),
        ("taxa,x,y\na,-1,1\nb,1,-1\n", "holds -1 and no 2"),
        ("marker,a,b\nx,-1,1\ny,0,-1\n", "holds -1 and no 2"),
        ("1 -1 0\n0 1 -1\n", "holds -1 and no 2"),
        ("taxa,x,y,z\na,A,G,A\nb,A,H,B\n", "line 3, column 3: 'H' is not a genotype"),
        ("<Numeric>\n<Marker> x y\na 1 0\nb 2 0\n", "line 4, column 2: '2'.*--coding"),
    ],
)
def test_a_table_that_could_mean_two_things_is_refused(load, text, message):
    with pytest.raises(InputError, match=message):
        load(text)


@pytest.mark.parametrize(
    "text",
    [
        "3 4\nHomo sapieACGT\nPan troglo..A.\nGorilla   TCG-\n",
        "3 4\nHomo AC\nPan  AC\nGorilla TC\n\n  GT\n  AT\n  G?\n",
        "3 4 S\r\nHomo\r\nACGT\r\nPan\r\nAC\r\nAT\r\nGorilla\r\nTCGN\r\n",
    ],
)
def test_phylip_has_several_layouts(load, text):
    store = load(text)
    assert [name[:3] for name in store.samples] == ["Hom", "Pan", "Gor"]
    assert labels(store) == [("1", 1, "A", "T"), ("1", 3, "G", "A")]
    assert stored_genotypes(store).tolist() == [[0, 0, 2], [0, 2, 0]]


@pytest.mark.parametrize(
    ("starts", "contigs"),
    [
        (["--- rs1", "22 rs2", "--- rs3"], ["22"]),
        (["--- 7:1:A:C", "--- rs2", "--- rs3"], ["7"]),
        (["SNP1 rs1", "SNP2 rs2", "SNP3 rs3"], ["1"]),
        (["scaffold9 a", "scaffold9 b", "scaffold9 c"], ["scaffold9"]),
        (["02 x rs1", "02 y rs2", "X z rs3"], ["2", "X"]),
    ],
)
def test_a_gen_shows_its_chromosome_in_several_ways(load, tmp_path, starts, contigs):
    (tmp_path / "people.txt").write_text("ID\n0\na\nb\n")
    text = "".join(f"{start} {at} A C 1 0 0 0 1 0\n" for at, start in enumerate(starts, 1))
    with pytest.raises(InputError, match="--sample-file"):
        load(text)
    store = load(text, sample_file=tmp_path / "people.txt")
    assert (store.contigs, store.samples) == (contigs, ["a", "b"])


@pytest.mark.parametrize(
    ("calls", "options", "alleles", "expected"),
    [
        ("A A,- -,A G,G -", {}, ["AG"], [0, -1, 1, -1]),
        ("A A,X X,A G,* *", {}, ["AG"], [0, -1, 1, -1]),
        ("A A,- -,A -,0 0", {}, ["-A"], [2, 0, 1, -1]),
        ("A A,- -,A A,- -", {"missing_allele": "0"}, ["-A"], [2, 0, 2, 0]),
        ("1 1,9 9,1 2,2 2", {"missing_allele": "9"}, ["12"], [0, -1, 1, 2]),
    ],
)
def test_a_dash_is_an_allele_only_where_it_acts_as_one(
    load, tmp_path, calls, options, alleles, expected
):
    writers.lines(tmp_path / "in.map", [[1, "a", 0, 5]])
    rows = [["f", f"s{n}", 0, 0, 1, 1, call] for n, call in enumerate(calls.split(","))]
    store = load(writers.lines(tmp_path / "in.ped", rows), **options)
    assert [ref + alt for *_, ref, alt in labels(store)] == alleles
    assert stored_genotypes(store).tolist() == [expected]


@pytest.mark.parametrize(
    ("kept", "columns"),
    [
        ([1], None),
        ([0, 1], None),
        ([1, 5], "iid,pheno"),
        ([0, 1, 4, 5], "fid,iid,sex,pheno"),
        ([1, 2, 3, 4, 5], "iid,parents,sex,pheno"),
    ],
)
@pytest.mark.parametrize("suffix", [".ped", ".fam"])
def test_a_pedigree_may_lack_columns(study, load, tmp_path, suffix, kept, columns):
    path = (
        writers.ped(study, tmp_path / "in")
        if suffix == ".ped"
        else study.write_bed(tmp_path / "in.bed")
    )
    whole = load(path)
    file = path.with_suffix(suffix)
    rows = [line.split() for line in file.read_text().splitlines()]
    writers.lines(file, [[row[column] for column in kept] + row[6:] for row in rows])
    if columns:
        with pytest.raises(InputError, match="--pedigree-columns"):
            load(path)
    store = load(path, pedigree_columns=columns)
    assert store.samples == study.samples
    assert np.array_equal(stored_genotypes(store), stored_genotypes(whole))
    assert ("15 cases" in str(store)) == (5 in kept)


def test_a_map_with_too_many_variants_is_not_taken_for_a_short_pedigree(study, load, tmp_path):
    path = writers.ped(study, tmp_path / "in")
    with path.with_suffix(".map").open("a") as file:
        file.write("1 x 0 1\n1 y 0 2\n")
    with pytest.raises(InputError, match="line 1: it has 80 alleles, but the 42 variants"):
        load(path)


@pytest.mark.parametrize("change", [lambda row: row[:2] + row[3:], lambda row: [*row, "0.3"]])
def test_a_bim_of_five_or_seven_columns_is_read_as_plink_does(
    study, load, tmp_path, program, change
):
    bed = study.write_bed(tmp_path / "in.bed")
    rows = [line.split() for line in bed.with_suffix(".bim").read_text().splitlines()]
    writers.lines(bed.with_suffix(".bim"), map(change, rows))
    command = [
        program("plink1.9"),
        "--bfile",
        "in",
        "--make-bed",
        "--keep-allele-order",
        "--memory",
        "640",
    ]
    subprocess.run(command, cwd=tmp_path, check=True, capture_output=True)
    assert labels(load(bed)) == labels(load(tmp_path / "plink.bed"))
    writers.lines(bed.with_suffix(".bim"), [*map(change, rows[:-1]), rows[-1]])
    with pytest.raises(InputError, match=r"line 40: expected [57] columns"):
        load(bed)


@pytest.mark.parametrize(("suffix", "compress"), [(".gz", gzip.compress), (".xz", lzma.compress)])
def test_a_bed_may_be_compressed(study, load, tmp_path, suffix, compress):
    bed = study.write_bed(tmp_path / "in.bed")
    expected = fingerprint(load(bed))
    content = bed.read_bytes()
    packed = tmp_path / f"in.bed{suffix}"
    bed.unlink()
    codes = np.array([1, 3, 2, 0], np.uint8)[study.genotypes.T + 1].reshape(30, -1, 4)
    by_sample = b"\x6c\x1b\0" + (codes << np.uint8([0, 2, 4, 6])).sum(2, np.uint8).tobytes()
    for whole in (content, by_sample):
        packed.write_bytes(compress(whole))
        assert fingerprint(load(tmp_path / "in")) == expected
        for wrong in (whole[:-1], whole + b"\0"):
            packed.write_bytes(compress(wrong))
            with pytest.raises(InputError, match=f"has {len(wrong)} bytes"):
                load(packed)
    packed.write_bytes(compress(content)[:-9])
    with pytest.raises(InputError, match="truncated or damaged"):
        load(packed)


@pytest.mark.parametrize("how", ["A-transpose", "oxford"])
def test_what_plink_exports_gives_its_calls(study, load, tmp_path, program, how):
    bed = study.write_bed(tmp_path / "in.bed")
    command = [program("plink1.9"), "--bfile", "in", "--keep-allele-order", "--recode", how]
    subprocess.run([*command, "--memory", "640"], cwd=tmp_path, check=True, capture_output=True)
    store = load(tmp_path / ("plink.gen" if how == "oxford" else "plink.traw"))
    assert (store.samples, labels(store)) == (study.samples, labels(load(bed)))
    assert np.array_equal(stored_genotypes(store), study.genotypes)


TEXTS = ["hapmap", "traw", "gen", "vcftools_012", "table", "tassel", "table_by_variant", "phylip"]


@pytest.mark.parametrize("format", TEXTS)
@pytest.mark.parametrize("harm", ["cut", "short", "long", "stray"])
def test_a_cut_or_ragged_file_is_refused_with_its_line(study, load, tmp_path, format, harm):
    path = getattr(writers, format)(study, tmp_path / "in")
    lines = path.read_text().splitlines()
    number = len(lines) if harm == "cut" else 17
    line = lines[number - 1]
    changed = {"long": line + line[-12:], "stray": line[:-1] + "%"}.get(harm, line[:-12])
    path.write_text("\n".join([*lines[: number - 1], changed, *lines[number:]]))
    with pytest.raises(InputError, match=f"{path.name}, line {number}[,:]"):
        load(path)


@pytest.mark.parametrize(
    ("format", "suffix", "message"),
    [
        ("vcftools_012", ".012", "has 29 rows, but in.012.indv names 30"),
        ("vcftools_012", ".012.pos", "line 1: it has 41 columns where .* in.012.pos make 40"),
        ("gen", ".sample", "line 1: it has 95 columns where the 29 samples of in.sample need 92"),
        ("bgen", ".sample", "has 30 samples, but .* names 29"),
        ("phylip", "", "line 30: the file ends, but .* 30 sequences"),
    ],
)
def test_a_lost_last_line_is_found_where_a_count_shows_it(
    study, load, tmp_path, format, suffix, message
):
    path = getattr(writers, format)(study, tmp_path / "in")
    file = tmp_path / f"in{suffix}"
    file.write_text("".join(file.read_text().splitlines(True)[:-1]))
    with pytest.raises(InputError, match=message):
        load(path)


def test_a_bgen_that_is_cut_anywhere_is_refused(study, load, tmp_path):
    path = writers.bgen(study, tmp_path / "in")
    content = path.read_bytes()
    for size in (22, *range(30, len(content), 211), len(content) - 1):
        path.write_bytes(content[:size])
        with pytest.raises(
            InputError, match=r"truncated or damaged (at variant \d+|in its header)"
        ):
            load(path)
