"""Which matrix of correlations to make."""

from dataclasses import asdict, dataclass

from dscan.options import DataOptions, LdOptions
from dscan.options.declare import REGION, STORE, Options, choice, option, pick


@dataclass(frozen=True, kw_only=True)
class _Sides(Options):
    region: str | None = option(
        None, REGION, "Use only this region's variants. Positions are 1-based and inclusive."
    )
    region_b: str | None = option(
        None, REGION, "Take the columns from this region, and only the rows from --region."
    )
    input_b: str | None = option(
        None, STORE, "Take the columns from here. Samples are matched by name."
    )


@dataclass(frozen=True, kw_only=True)
class MatrixOptions(DataOptions, _Sides):
    dtype: str = option(
        "float64",
        choice("float64", "float32"),
        "float32 takes half the space, but its rounding makes some eigenvalues slightly negative.",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        self.as_scan()

    @property
    def has_two_sides(self) -> bool:
        return bool(self.region_b or self.input_b)

    def as_scan(self) -> LdOptions:
        """The scan of the same samples and variants, whose checks apply here too."""
        return pick(LdOptions, asdict(self) | {"method": "genotype", "min_r2": 0})
