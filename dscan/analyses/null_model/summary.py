"""What a scan has found in its data and has done about it: the record, and its plain words."""

from msgspec import field

from dscan.messages.display import counted, listing
from dscan.results.records import JsonRecord, VariantLabel
from dscan.results.summary import SummaryRows, name_variant

SCALE_WORDS = {"rank": "as normal scores", "log": "as logarithms"}


class NullModelSummary(JsonRecord, frozen=True, kw_only=True):
    """The choices from which, with the inputs, a null model can be made again."""

    conditioned_on: list[VariantLabel] = field(default_factory=list)
    condition_rows: list[int] = field(default_factory=list)
    """The same variants, by their rows among all of the scan's stores."""
    is_selected: bool = False
    """Whether they were selected, and not named."""
    scale: str | None = None
    """`rank`, `log` or `none`, for a quantity."""
    is_scale_chosen: bool = False
    sex: str | None = None
    """Where sex was taken from, if it was added as a covariate."""
    pair_inflation: float | None = None
    inflation_pairs: int = 0
    """How many pairs that is the mean of."""
    is_inflated: bool = False
    kinship: str | None = None
    """For a mixed model: what its relationships came from, in words."""
    h: float | None = None
    """The share of the variance that follows those. A dry run has none."""
    copies: int = 0
    """How many samples it leaves out, since they repeat another's genotypes and trait."""
    inflation_left: float | None = None
    """What is left of the inflation under the mixed model, for a test of several df."""
    components: int = 0
    """How many principal components stand in for a mixed model that would be too large."""

    @property
    def adds_to_table_test(self) -> bool:
        """Tell whether the model has anything that a test of case and control counts lacks."""
        return bool(self.kinship or self.components or self.sex or self.conditioned_on)


def describe_null_model(model: NullModelSummary) -> SummaryRows:
    """Return the summary's rows on the scale, sex, main effects and relatedness."""
    rows = []
    if model.is_scale_chosen and model.scale != "rank":
        taken = "logarithms" if model.scale == "log" else "values as they are"
        rows.append(("Scale", f"{taken}, since the spread of normal scores follows the fit"))
    if model.sex:
        rows.append(("Sex", f"a covariate, from {model.sex}, since a sex chromosome is scanned"))
    if model.conditioned_on:
        rows.append(("Conditioned", describe_conditions(model.conditioned_on, model.is_selected)))
    return [*rows, *describe_relatedness(model)]


def describe_conditions(variants: list[VariantLabel], is_selected: bool, most: int = 5) -> str:
    """Say which variants the tests are conditioned on, and how those were chosen."""
    names = [name_variant(variant.id, variant.chrom, variant.pos) for variant in variants]
    how = "selected among those significant alone" if is_selected else "as asked"
    return f"on {counted(len(names), 'variant')}, {how}: {listing(names, most)}"


def describe_relatedness(model: NullModelSummary) -> SummaryRows:
    """Return the summary's rows on the pair inflation, and on any model that allows for it."""
    if model.pair_inflation is None:
        found = "not measured, since too few common variants lie far apart"
        if not model.kinship:
            found += "; for related samples, give a genome-wide --kinship"
    else:
        meaning = "no sign of relatedness or structure"
        if model.is_inflated:
            meaning = "relatedness, structure or unequal variance inflates the plain test"
        pairs = counted(model.inflation_pairs, "far pair")
        found = f"{model.pair_inflation:.2f} over {pairs}: {meaning}"
    rows = [("Pair inflation", found)]
    if model.kinship:
        share = "" if model.h is None else f"; relatedness explains {model.h:.0%} of the variance"
        rows.append(("Mixed model", f"with the kinship of {model.kinship}{share}"))
    if model.inflation_left and model.inflation_left > 1:
        rows.append(
            ("", f"an inflation of {model.inflation_left:.2f} is left, and p allows for it")
        )
    if model.components:
        components = counted(model.components, "principal component")
        rows.append(("Structure", f"{components} are covariates, as a mixed model is too large"))
    return rows


def inflation_warnings(model: NullModelSummary) -> list[str]:
    """Return a warning if the test is inflated, and the user has forbidden to allow for it."""
    if not model.is_inflated or model.kinship or model.components:
        return []
    return [
        f"Random pairs are more associated than chance allows (pair inflation "
        f"{model.pair_inflation:.2f}), so hits may be false. Scan without --kinship none."
    ]
