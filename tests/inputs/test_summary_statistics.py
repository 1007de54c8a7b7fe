"""Other programs' statistics, annotations and maps, each with the value that it must give.

The values come from `plink1.9 --clump` on a plain table, NumPy and SciPy.
"""

import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from matplotlib.collections import PathCollection
from scipy.stats import norm

import dscan
from dscan import InputError

FILES = Path(__file__).with_name("files")
CALLS = FILES / "gwas-vcf" / "calls.vcf"
REF = [*"ACGTAG"]
ALT = [*"GTACCT"]
Z = [5, 7, 6, -1, -4.5, -2]
P = 2 * norm.sf(np.abs(Z))
# Each clump's lead, its p and its number of other variants.
CLUMPS = [("v2", pytest.approx(2.56e-12, 2e-3, 0), 2), ("v5", pytest.approx(6.8e-6, 2e-3, 0), 2)]


def clump(file, calls="calls.vcf", **options):
    return dscan.clump((FILES / file).with_name(calls), stats=FILES / file, **options)


def matrix(file, **options):
    return dscan.ld_matrix((FILES / file).with_name("calls.vcf"), stats=FILES / file, **options)


def clumps_of(made):
    return [*made.to_pandas()[["SNP", "P", "TOTAL"]].itertuples(index=False, name=None)]


def warnings_of(made):
    return " ".join(made.info()["warnings"])


def z_of_alt(made):
    variants = made.variants
    return np.where(variants.counted_allele == variants.alt, variants.z, -variants.z)


@pytest.fixture
def saved(tmp_path):
    """Give a function that saves columns as a TSV, and returns its path."""

    def save(columns):
        pd.DataFrame(columns).to_csv(tmp_path / "gwas.tsv", sep="\t", index=False, na_rep="NA")
        return tmp_path / "gwas.tsv"

    return save


IDS = [f"v{n}" for n in range(1, 7)]
POSITIONS = np.arange(1000, 7000, 1000)
BETA = np.array(Z) / 10


def spelt(pattern):
    return [pattern.format(*parts) for parts in zip(POSITIONS, REF, ALT, strict=True)]


@pytest.mark.parametrize(
    ("file", "options"),
    [
        ("log-in-heading/mvp.csv", {"p_column": "log_yield.MLM"}),
        ("log-in-heading/models.tsv", {"p_column": "P_logistic"}),
        ("gwas-vcf/gwas.vcf", {}),
        ("natural-log-p/panukb.tsv", {"p_column": "pval_EUR", "p_scale": "ln"}),
        ("natural-log-p/renamed.tsv", {"p_scale": "ln"}),
        ("stats-x-as-23/gwas.tsv", {}),
        ("id-styles/metal.tbl", {}),
        ("id-styles/dashes.tsv", {}),
        ("effect-columns/mtag.txt", {}),
        ("effect-columns/both.regenie", {"p_column": "LOG10P.Y1"}),
        ("effect-columns/panukb.tsv", {}),
    ],
)
def test_each_file_gives_plinks_clumps_without_a_warning(file, options):
    made = clump(file, **options)
    assert (clumps_of(made), warnings_of(made)) == (CLUMPS, "")


@pytest.mark.parametrize(
    ("file", "warning"),
    [
        ("alleles-in-id/gwas.tsv", "lack 1 significant variant .*: 1:4000:T:G"),
        ("id-styles/two-builds.regenie", "IDs of 6 rows spell other positions"),
        ("z-without-p/munged.sumstats", "p is that of a normal z"),
    ],
)
def test_each_file_gives_plinks_clumps_with_a_warning(file, warning):
    made = clump(file)
    assert clumps_of(made) == CLUMPS
    assert re.search(warning, warnings_of(made))


@pytest.mark.parametrize(
    ("file", "options"),
    [
        ("alleles-in-id/gwas.tsv", {"effect_allele_in_id": "last"}),
        ("effect-columns/mtag.txt", {}),
        ("effect-columns/mtag.txt", {"z_column": "mtag_z"}),
        ("effect-columns/risk.tsv", {}),
        ("effect-columns/panukb.tsv", {}),
        ("effect-columns/both.regenie", {}),
        ("gwas-vcf/gwas.vcf", {}),
        ("id-styles/metal.tbl", {}),
        ("z-without-p/munged.sumstats", {}),
    ],
)
def test_each_file_gives_the_z_of_alt(file, options):
    np.testing.assert_allclose(z_of_alt(matrix(file, **options)), Z)


@pytest.mark.parametrize(
    ("command", "file", "options", "message"),
    [
        (matrix, "alleles-in-id/gwas.tsv", {}, "--effect-allele-in-id first or last"),
        (clump, "natural-log-p/panukb.tsv", {"p_column": "pval_EUR"}, "line 2: .*--p-scale .* ln"),
        (clump, "natural-log-p/renamed.tsv", {}, "line 2: .*--p-scale .* ln"),
        (clump, "tables-without-header/gwas.pvalue", {}, "has no header. Add .* CHR BP P"),
        (clump, "log-in-heading/models.tsv", {}, "P_logistic. Name it with --p-column"),
    ],
)
def test_a_file_that_cannot_show_its_meaning_names_the_option(command, file, options, message):
    with pytest.raises(InputError, match=message):
        command(file, **options)


@pytest.mark.parametrize("file", ["biobank.tsv", "study.fastGWA"])
@pytest.mark.parametrize("is_named", [False, True])
def test_p_that_underflowed_are_ranked_by_their_logarithm_or_z(file, is_named):
    heading = "pval" if file == "biobank.tsv" else "P"
    leads = clump(f"p-underflow/{file}", p_column=heading if is_named else None).to_pandas()
    assert leads.SNP.tolist() == ["v2", "v5"]
    assert leads.neglog10_p[0] == pytest.approx(588.98, abs=0.005)


@pytest.mark.parametrize("floor", [0, 5e-324, 2.2e-308])
def test_p_at_the_least_double_have_underflowed_too(saved, floor):
    stats = saved({"SNP": IDS[:3], "P": floor, "Z": [41, -52, 45]})
    assert dscan.clump(CALLS, stats=stats).to_pandas().SNP.tolist() == ["v2"]


@pytest.mark.parametrize(
    "columns",
    [
        {"P": [0, 0, 0, 1e-290], "Z": [30, 33, 32, 30]},
        {"P": [1e-250, 0, 0.5, 1e-260], "Z": [30, 31, 1, 30]},
        {"LOG10P": [np.inf] * 3 + [9], "Z": [41, 52, 45, 6]},
        {"LOG10P": [307.653] * 3 + [9], "Z": [41, 52, 45, 6]},
        {"P": [0, 0, 0, 1e-9], "mlogp": [400, 600, 500, 9], "effect": "missense"},
    ],
)
def test_what_underflowed_stays_above_the_rest_and_in_order(saved, columns):
    stats = saved({"SNP": ["v1", "v2", "v3", "v5"]} | columns)
    for named in (None, next(iter(columns))):
        made = dscan.clump(CALLS, stats=stats, p_column=named)
        assert (made.to_pandas().SNP.tolist(), warnings_of(made)) == (["v2", "v5"], "")


def test_a_named_column_is_not_mixed_with_another_traits(saved):
    usual = {"SNP": IDS, "A1": ALT, "A2": REF, "beta": [9, 1, 1, 1, 1, 1], "se": 0.5, "P": 0.01}
    stats = saved(usual | {"beta_bmi": BETA, "se_bmi": 0.1, "P_bmi": 0})
    made = dscan.ld_matrix(CALLS, stats=stats, effect_column="beta_bmi")
    assert "z" not in made.variants
    assert "--se-column" in warnings_of(made)
    assert "ties go by position" in warnings_of(dscan.clump(CALLS, stats=stats, p_column="P_bmi"))


def test_the_effect_allele_may_be_either_of_a1_and_a2(saved):
    columns = {"SNP": IDS, "A1": REF[:3] + ALT[3:], "A2": ALT[:3] + REF[3:], "Z": Z, "P": P}
    assert clumps_of(dscan.clump(CALLS, stats=saved(columns | {"risk_allele": ALT}))) == CLUMPS
    stats = saved(columns | {"chosen": ALT, "Freq": "30%"})
    with pytest.raises(InputError, match=r"A1 or chosen.*--effect-allele-column"):
        dscan.ld_matrix(CALLS, stats=stats)
    np.testing.assert_allclose(
        z_of_alt(dscan.ld_matrix(CALLS, stats=stats, effect_allele_column="chosen")), Z
    )
    stats = saved(columns | {"SNP": spelt("1:{}:{}:{}")})
    np.testing.assert_allclose(
        z_of_alt(dscan.ld_matrix(CALLS, stats=stats, effect_allele_in_id="last")), Z
    )


@pytest.mark.parametrize(
    "columns",
    [
        {"rsid": None, "variant_id": spelt("1_{}_{}_{}")},
        {"SNP": IDS, "Chr:Pos": spelt("1:{}")},
        {"SNP": IDS, "blob": b"\xff\xfe"},
    ],
)
def test_other_columns_help_or_do_no_harm(tmp_path, columns):
    frame = pd.DataFrame(columns | {"P": P})
    frame.to_parquet(tmp_path / "gwas.parquet")
    for stats in (frame, tmp_path / "gwas.parquet"):
        assert clumps_of(dscan.clump(CALLS, stats=stats)) == CLUMPS


def test_a_gwas_vcf_may_name_its_study_anything_but_must_be_split(tmp_path):
    text = (FILES / "gwas-vcf/gwas.vcf").read_text().replace("study1", "BP")
    (stats := tmp_path / "bp.vcf").write_text(text)
    assert clumps_of(dscan.clump(CALLS, stats=stats)) == CLUMPS
    stats.write_text(text.replace("A\tG", "A\tG,T"))
    with pytest.raises(InputError, match=r"line 7: ALT is 'G,T'.*bcftools norm"):
        dscan.clump(CALLS, stats=stats)


def test_an_annotation_may_be_headed_like_an_allele(saved):
    table = saved({"SNP": IDS, "base": 1, "EA": [0, 1] * 3})
    scores = dscan.ld_score(CALLS, annotations=table, window_kb=10).to_pandas()
    assert scores.columns[3:].tolist() == ["baseL2", "EAL2"]


@pytest.mark.parametrize("floor", [0, 2.225074e-308])
def test_ties_without_a_z_get_a_warning(saved, floor):
    made = dscan.clump(CALLS, stats=saved({"SNP": IDS[:3], "P": floor}))
    assert "underflowed in 3 rows" in warnings_of(made)


@pytest.mark.parametrize(
    ("file", "options"),
    [("p-underflow/biobank.tsv", {}), ("log-in-heading/models.tsv", {"p_column": "P_logistic"})],
)
def test_a_picture_has_the_same_lead(file, options):
    figure = dscan.plot((FILES / file).with_name("calls.vcf"), stats=FILES / file, **options)
    _, lead = figure.axes[0].child_axes[2].findobj(PathCollection)[:2]
    assert lead.get_offsets()[0, 0] == 2000


def test_two_alts_of_one_position_get_their_own_p():
    assert clumps_of(clump("alleles-in-id/two-alts.tsv", "two-alts.vcf")) == [
        ("v4", pytest.approx(1e-20, abs=0), 2)
    ]


def test_a_deletion_is_not_the_insertion_that_mirrors_it():
    made = matrix("mirrored-indels/gwas.tsv")
    assert made.variants.id.tolist() == ["v1", "del", "v5"]
    np.testing.assert_allclose(made.r[1, [0, 2]], [0.114452, 0.902154], atol=1e-6)
    assert clumps_of(clump("mirrored-indels/gwas.tsv"))[0][::2] == ("del", 1)
    assert len(clump("mirrored-indels/gwas.tsv")) == 1


def test_several_traits_are_named_in_a_warning():
    made = clump("several-traits/traits.tsv")
    assert [lead for lead, _, _ in clumps_of(made)] == ["v1", "v5"]
    assert re.search("several rows for 6 variants.* differ in Trait", warnings_of(made))
    traits = pd.read_csv(FILES / "several-traits/traits.tsv", sep="\t").set_index("Trait")
    calls = FILES / "several-traits/calls.vcf"
    assert clumps_of(dscan.clump(calls, stats=traits.loc["height"].reset_index())) == CLUMPS


def test_x_may_be_written_as_23():
    made = matrix("stats-x-as-23/gwas.tsv", region="chrX")
    assert made.variants.id.tolist() == ["v4", "v5", "v6"]


def test_the_23rd_autosome_of_cattle_is_not_x(saved):
    stats = saved({"chr": [1, 23, 29], "pos": [1000, 5000, 5], "p": 1e-9})
    made = dscan.clump(FILES / "stats-x-as-23/calls.vcf", stats=stats)
    assert made.to_pandas().SNP.tolist() == ["v1"]


def test_the_gwas_catalogs_missing_values_are_passed_over():
    assert [(lead, total) for lead, _, total in clumps_of(clump("missing-p-codes/ssf.tsv"))] == [
        ("v2", 2),
        ("v5", 1),
    ]


def test_the_summary_names_the_column_of_each_role():
    made = matrix("effect-columns/mtag.txt")
    assert "effect allele: A1" in str(made)
    assert made.info()["stats_columns"].items() >= {"effect": "mtag_beta", "se": "mtag_se"}.items()
    made = matrix("effect-columns/mtag.txt", z_column="Z")
    np.testing.assert_allclose(made.variants.z, np.array(Z) / 2)
    assert "effect" not in made.info()["stats_columns"]
    assert "ID: SNP" in str(clump("effect-columns/mtag.txt"))
    assert "p: mtag_pval" in str(clump("effect-columns/mtag.txt"))


PLACES = {"chr": 1, "pos": POSITIONS}
LAYOUTS = {
    "SAIGE with SE 0": {"MarkerID": IDS, "Allele1": REF, "Allele2": ALT, "AF_Allele2": 0.4}
    | {"BETA": BETA, "SE": 0, "Tstat": np.array(Z) * 45, "var": 45**2, "p.value": P},
    "SAIGE without var": {"MarkerID": IDS, "Allele1": REF, "Allele2": ALT, "AC_Allele2": 9}
    | {"BETA": BETA, "SE": 0, "Tstat": 1800, "p.value": P},
    "GWAS-SSF": {"chromosome": 1, "base_pair_location": POSITIONS, "effect_allele": ALT}
    | {"other_allele": REF, "hazard_ratio": np.exp(BETA), "standard_error": 0.1}
    | {"neg_log_10_p_value": -np.log10(P), "ref_allele": "OA"},
    "BOLT": {"SNP": IDS, "ALLELE1": REF, "ALLELE0": ALT, "BETA": -BETA, "SE": 0.1, "P_LINREG": P},
    "PLINK 2": {"#CHROM": 1, "POS": POSITIONS, "ID": ".", "REF": REF, "A1": ALT, "TEST": "ADD"}
    | {"ALT": [f"{alt},TT" for alt in ALT], "OR": np.exp(BETA), "LOG(OR)_SE": 0.1, "P": P},
    "PLINK 1.9": {"SNP": IDS, "A1": ALT, "A2": REF, "CHISQ": np.square(Z)}
    | {"OR": np.exp(BETA), "P": P},
    "METAL": {"MarkerName": IDS, "Allele1": ALT, "Allele2": REF, "Zscore": Z}
    | {"log(P)": np.log10(P), "Direction": "+-"},
    "GWAMA": {"rs_number": IDS, "reference_allele": ALT, "other_allele": REF, "z": Z, "p-value": P},
    "GTEx": {"variant_id": spelt("chr1_{}_{}_{}_b38"), "slope": BETA, "slope_se": 0.1}
    | {"pval_nominal": P},
    "Neale": {"variant": spelt("1:{}:{}:{}"), "minor_allele": REF, "low_confidence_variant": False}
    | {"beta": BETA, "se": 0.1, "pval": P},
    "A1 beside the ID's": {"SNP": spelt("1:{}_{}/{}"), "A1": REF, "Z": -np.array(Z), "P": P},
}  # fmt: skip


@pytest.mark.parametrize("program", LAYOUTS)
def test_each_programs_layout_gives_the_same_clumps_and_z(saved, program):
    stats = saved(LAYOUTS[program])
    assert clumps_of(dscan.clump(CALLS, stats=stats)) == CLUMPS
    np.testing.assert_allclose(z_of_alt(dscan.ld_matrix(CALLS, stats=stats)), Z)


def test_an_option_can_name_the_column_of_each_role(saved):
    stats = saved(
        {"c": 1, "w": POSITIONS, "e": REF, "o": ALT, "k": -BETA, "s": 0.1, "q": np.log(P)}
    )
    options = {"chrom_column": "c", "position_column": "w"}
    made = dscan.clump(CALLS, stats=stats, p_column="q", p_scale="ln", **options)
    assert clumps_of(made) == CLUMPS
    options |= {"effect_allele_column": "e", "other_allele_column": "o"}
    assert "--z-column" in warnings_of(dscan.ld_matrix(CALLS, stats=stats, **options))
    made = dscan.ld_matrix(CALLS, stats=stats, effect_column="k", se_column="s", **options)
    np.testing.assert_allclose(z_of_alt(made), Z)


def test_naming_a2_as_the_effect_allele_makes_a1_the_other(saved):
    stats = saved({"SNP": IDS, "A1": REF, "A2": ALT, "Z": Z})
    made = dscan.ld_matrix(CALLS, stats=stats, effect_allele_column="A2")
    np.testing.assert_allclose(z_of_alt(made), Z)
    assert made.info()["stats_columns"]["effect_allele"] == "A2"


@pytest.mark.parametrize(
    ("columns", "message"),
    [
        ({"inc_allele": ALT[:3] + REF[3:], "z": Z}, "ALT or inc_allele.*--effect-allele-column"),
        ({"beta_EUR": BETA, "beta_AFR": BETA, "se_EUR": 1}, "beta_EUR, beta_AFR.*--effect-column"),
    ],
)
def test_rival_columns_stop_the_matrix(saved, columns, message):
    with pytest.raises(InputError, match=message):
        dscan.ld_matrix(CALLS, stats=saved(PLACES | {"REF": REF, "ALT": ALT} | columns))


def test_a_gwas_vcf_may_have_several_studies_and_formats(tmp_path):
    lines = (FILES / "gwas-vcf/gwas.vcf").read_text().splitlines()
    lines[5] += "\tstudy2"
    lines[6:] = [line + "\t." for line in lines[6:]]
    lines[7] = lines[7].replace("ES:SE:LP\t0.7:0.1:11.592", "LP:ES\t11.592:0.7")
    (stats := tmp_path / "two.vcf").write_text("\n".join(lines))
    with pytest.raises(InputError, match=r"study1/FMT/LP, study2/FMT/LP.*--p-column"):
        dscan.clump(CALLS, stats=stats)
    assert clumps_of(dscan.clump(CALLS, stats=stats, p_column="study1/FMT/LP")) == CLUMPS


def test_statistics_may_be_parquet(tmp_path):
    pd.DataFrame(LAYOUTS["GWAS-SSF"]).to_parquet(tmp_path / "gwas.parquet")
    assert clumps_of(dscan.clump(CALLS, stats=tmp_path / "gwas.parquet")) == CLUMPS


@pytest.mark.parametrize(
    "file", ["annotation-alleles/coding.annot", "annotation-parquet/coding.annot.parquet"]
)
def test_an_annotation_goes_to_the_alt_that_its_alleles_name(file):
    calls = (FILES / file).with_name("calls.vcf")
    scores = dscan.ld_score(calls, annotations=FILES / file, window_kb=10).to_pandas()
    expected = [-0.012872, -0.010467, -0.025770, 1, 0.808983, 0.775572]
    np.testing.assert_allclose(scores.codingL2, expected, atol=1e-6)


@pytest.mark.parametrize(
    ("file", "header"), [("three.map", "chr position cM"), ("four.map", "chr position rate cM")]
)
def test_a_map_without_a_header_is_told_which_to_add(tmp_path, file, header):
    folder = FILES / "tables-without-header"
    with pytest.raises(InputError, match="Add a header such as `chr position cM`"):
        dscan.ld_score(folder / "calls.vcf", genetic_map=folder / file)
    (tmp_path / file).write_text(f"{header}\n{(folder / file).read_text()}")
    scores = dscan.ld_score(folder / "calls.vcf", genetic_map=tmp_path / file).to_pandas()
    assert scores.L2.mean() == pytest.approx(1.968559, abs=1e-6)
