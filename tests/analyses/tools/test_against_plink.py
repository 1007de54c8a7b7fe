"""clump and ld-blocks write what PLINK 1.9 does, from statistics as users have them."""

import gzip
import subprocess

import numpy as np
import pandas as pd
import pytest

import dscan
from dscan import InputError
from tests.helpers import run
from tests.studies import make_study


def words(path):
    return [line.split() for line in path.read_text().splitlines() if line.strip()]


@pytest.fixture(scope="module", params=["chr20", "exercise"])
def plink(request, data, program, tmp_path_factory):
    """Give a real fileset's prefix, and a function that runs PLINK on it and names its reports."""
    folder = tmp_path_factory.mktemp("plink")

    def call(*flags):
        command = [program("plink1.9"), *flags, "--allow-no-sex", "--out", folder / "plink"]
        subprocess.run([*map(str, command)], check=True, capture_output=True)
        return folder / "plink"

    prefix = data / "snpstats/for_exercise"
    if request.param == "chr20":
        prefix = call("--vcf", data / "1kg_chr20_25k/chr20.1KG.25K.vcf.gz", "--make-bed")
        bim = pd.read_csv(f"{prefix}.bim", sep="\t", header=None)
        bim[1] = [f"v{number}" for number in bim.index]
        bim.to_csv(f"{prefix}.bim", sep="\t", header=False, index=False)
    return prefix, lambda *flags: call("--bfile", prefix, *flags)


def test_blocks_are_plinks(plink, tmp_path):
    prefix, call = plink
    dscan.ld_blocks(f"{prefix}.bed", tmp_path / "ours")
    theirs = words(call("--blocks", "no-pheno-req").with_suffix(".blocks.det"))
    assert len(theirs) > 200
    assert words(tmp_path / "ours") == theirs


def test_clumps_are_plinks(plink, tmp_path):
    prefix, call = plink
    ids = pd.read_csv(f"{prefix}.bim", sep=r"\s+", header=None)[1].sample(frac=0.9, random_state=0)
    p = [f"{p:.3g}" for p in np.random.default_rng(0).random(len(ids)) ** 3]
    pd.DataFrame({"SNP": ids, "P": p}).sort_index().to_csv(tmp_path / "stats", sep=" ", index=False)
    done = run("clump", f"{prefix}.bed", "--stats", tmp_path / "stats", "-o", tmp_path / "ours")
    assert done.returncode == 0, done.stderr
    theirs = words(call("--clump", tmp_path / "stats").with_suffix(".clumped"))
    assert len(theirs) > 500
    assert words(tmp_path / "ours") == theirs


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    study = make_study(5, 40, 200)
    study.position = [1000 * (1 + v) for v in range(40)]
    folder = tmp_path_factory.mktemp("small")
    store = dscan.import_genotypes(study.write_bed(folder / "in.bed"), folder / "store")
    return store, np.random.default_rng(0).random(40) ** 8


LAYOUTS = {
    "PLINK 1.9": (
        "  CHR   SNP   BP  A1   TEST     P ",
        "  1   v{v}  {pos}  C  ADD  {p} \n 1 v{v} {pos} C AGE 1e-9",
    ),
    "PLINK 2": (
        "#CHROM\tPOS\tID\tREF\tALT\tA1\tTEST\tLOG10_P",
        "1\t{pos}\tv{v}\tA\tC\tC\tADD\t{log}",
    ),
    "REGENIE": (
        "CHROM GENPOS ID ALLELE0 ALLELE1 TEST LOG10P EXTRA",
        "1 {pos} 1:{pos}:A:C A C ADD {log} NA",
    ),
    "SAIGE": (
        "CHR\tPOS\tMarkerID\tAllele1\tAllele2\tp.value\tp.value.NA",
        "chr1\t{pos}\t.\tA\tC\t{p}\t1",
    ),
    "BOLT": ("SNP\tCHR\tBP\tP_LINREG\tP_BOLT_LMM_INF", "v{v}\t1\t{pos}\t1\t{p}"),
    "GWAS Catalog": ("chromosome\tbase_pair_location\tp_value\trsid", "1\t{pos}\t{p}\tNA"),
    "R": ('"","MarkerName","P-value"', '"{v}","v{v}",{p}'),
    "spreadsheet": ("\ufeffMy results;\r\nrsID;pval\r", "v{v};{comma}\r"),
    "positions as IDs": ("variant_id neg_log_10_p_value", "chr1_{pos}_A_C {log}"),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_statistics_are_read_under_the_usual_headings(small, tmp_path, layout):
    store, values = small

    def clumps(name, header, line):
        lines = (
            line.format(
                v=v, pos=1000 * (1 + v), p=p, log=-np.log10(p), comma=str(p).replace(".", ",")
            )
            for v, p in enumerate(values)
        )
        (tmp_path / name).write_bytes(gzip.compress("\n".join([header, *lines, ""]).encode()))
        return dscan.clump(store, stats=tmp_path / name).to_pandas()

    expected = clumps("clean.gz", "SNP P", "v{v} {p}")
    assert expected.TOTAL.sum() > 0
    pd.testing.assert_frame_equal(clumps("other.gz", *LAYOUTS[layout]), expected)


def test_tiny_p_values_keep_their_order_and_faults_are_named(small, tmp_path):
    def clump(text, **options):
        (tmp_path / "stats").write_text(text)
        return dscan.clump(
            small[0], tmp_path / "out", stats=tmp_path / "stats", overwrite=True, **options
        )

    made = clump("SNP P\nv1 3e-400\nv20 2.5e-500\nv3 NA\nrs9 1e-9\n", window_kb=1)
    assert [row[2:5:2] for row in words(tmp_path / "out")[1:]] == [
        ["v20", "2.5e-500"],
        ["v1", "3e-400"],
    ]
    assert "lack 1 significant variant of stats, which no clump has: rs9" in str(made)
    np.testing.assert_allclose(
        made.plot().axes[0].collections[0].get_offsets()[:, 1], [399.52, 499.6], atol=0.01
    )
    assert not len(clump("SNP P\nv1 0.5\n", plot=tmp_path / "none.png"))
    assert len(clump("tag score\nv1 1e-5\n", id_column="tag", p_column="score")) == 1
    for text, message in {
        "SNP BETA SE\nv1 1 1\n": "no column of p-values. Its columns are: SNP, BETA, SE",
        "gene P\nv1 1\n": "no column of IDs.* gene, P",
        "SNP P\nv1 7.3\n": "line 2: P is '7.3', which is no p-value",
        "SNP P\nv1 <0.01\n": "line 2: P is '<0.01', which is no number",
        "SNP N P\nv1 5 0.1\nv2 5": "line 3: expected 3 columns, found 2",
        "SNP P\nrs1 0.1\n": "No variant of .* Its first is rs1, and theirs v0",
    }.items():
        with pytest.raises(InputError, match=message):
            clump(text)
