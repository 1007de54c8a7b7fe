"""From the user's covariates to the samples and columns that every fit shares."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

import numpy as np

from dscan.arrays import Array, Flags, Floats
from dscan.messages.display import counted, listing
from dscan.messages.errors import InputError
from dscan.options import CovariateOptions
from dscan.stats.added_factor import Levels, Model
from dscan.stats.adjusted import AdjustedTests, fit_covariates
from dscan.stats.linear import LinearTests, residuals
from dscan.tables.covariates import Covariate, read_covariates
from dscan.tables.rough_range import rough_range
from dscan.tables.samples import Samples

# A column is explained by the earlier ones if they leave less than this share of its length.
_COLLINEAR = 1e-7
# The statistic grows by about the terms' share of the samples.
MOST_TERMS_A_SAMPLE = 0.05
_NOTABLE_LOSS = 0.1
# A quantity is explained by covariates that leave less than this share of its variance.
_EXPLAINED = 1e-6


@dataclass(frozen=True, kw_only=True)
class Adjustment:
    used: Flags
    """Of each sample of the store. The next two cover only these."""
    trait: Array
    """Flags for the cases, or a quantity."""
    covariates: Floats
    """[column, sample]: ones, and then uncorrelated columns of variance 1 that span the user's."""
    start: Floats = field(default_factory=lambda: np.empty(0))
    """For case status: their coefficients, in the model without a pair."""
    removed: dict[str, int] = field(default_factory=dict)
    description: dict[str, Any] | None = None
    warnings: list[str] = field(default_factory=list)
    fingerprint: str = ""
    """Of the values that were read, whatever their file and spelling."""

    @property
    def is_quantity(self) -> bool:
        return self.trait.dtype != np.bool_

    def spread(self, values: Array) -> Array:
        """Values of the used samples, with zeros for the store's others."""
        everyone = np.zeros((*values.shape[:-1], len(self.used)), values.dtype)
        everyone[..., self.used] = values
        return everyone

    @property
    def columns(self) -> list[Covariate]:
        return [Covariate("", values, None) for values in self.spread(self.covariates[1:])]

    def tests(self) -> AdjustedTests | LinearTests:
        """Of pairs."""
        if self.is_quantity:
            return LinearTests(self.covariates, self.trait)
        return AdjustedTests(self.covariates, self.trait, self.start)

    def additions(self) -> Model | LinearTests:
        """What tells how much one more variant would add."""
        if self.is_quantity:
            return LinearTests(self.covariates, self.trait)
        return Model(self.covariates, self.trait, self.start)

    def with_columns(self, columns: Sequence[Covariate]) -> Self | None:
        """None if the covariates would then leave nothing of the trait."""
        trait, everything = self.spread(self.trait), [*self.columns, *columns]
        if not (fitted := _fit(dict(enumerate(everything)), self.used, trait)):
            return None
        used, covariates, start, _ = fitted
        return replace(self, used=used, trait=trait[used], covariates=covariates, start=start)

    def with_components(self, vectors: Floats) -> Self:
        """`vectors` is [principal component, used sample]."""
        if not (
            wider := self.with_columns([Covariate("", own, None) for own in self.spread(vectors)])
        ):
            raise InputError(
                "The principal components explain the phenotype, so that nothing is left for a "
                "pair. Give fewer with --pcs, or use samples of one population."
            )
        return self.narrowed(wider)

    def narrowed(self, wider: Self) -> Self:
        """A model with more covariates, with a count of the samples whose status those give."""
        lost = self.removed.get("status_determined", 0) + len(self.trait) - len(wider.trait)
        return replace(wider, removed=self.removed | {"status_determined": lost})

    def to_array(self) -> Floats:
        """Return [the trait or a covariate, sample of the store], with NaN for the unused."""
        rows = self.spread(np.vstack([self.trait, self.covariates[1:]]))
        return np.where(self.used, rows, np.nan)

    @classmethod
    def from_array(cls, rows: Floats, is_quantity: bool) -> Self:
        used = ~np.isnan(rows[0])
        trait, *columns = rows.compress(used, axis=1)
        covariates = np.array([np.ones(len(trait)), *columns])
        return cls(used=used, trait=trait if is_quantity else trait > 0, covariates=covariates)


def adjust(
    samples: Samples,
    scanned: Flags,
    trait: Array,
    options: CovariateOptions,
    may_hold_trait: bool = True,
) -> Adjustment:
    """`trait` covers all `samples`. It is all zeros if there is none.

    If the file `may_hold_trait`, such a column is left out, and is no error.
    """
    columns: list[Covariate] = []
    warnings: list[str] = []
    description: dict[str, Any] | None = None
    path = Path(options.covar or "")
    if options.covar:
        read = read_covariates(path, samples, scanned, options)
        columns, warnings = read.columns, read.warnings
        description = {
            "source": path.name,
            "samples_not_in_file": read.absent,
            "unmatched_rows": read.unmatched,
        }
    # Before any sample is left out for lacking a value in a column that is of no use.
    unused = {
        place: reason
        for place, column in enumerate(columns)
        if (reason := _unusable(column, trait, path, bool(options.covar_name), may_hold_trait))
    }
    usable = {place: column for place, column in enumerate(columns) if place not in unused}
    complete = scanned.copy()
    for column in usable.values():
        complete &= ~np.isnan(column.values)
    warnings += _check_losses(list(usable.values()), scanned, complete, trait, path)

    if not (fitted := _fit(usable, complete, trait)):
        does = (
            "tell the cases from the controls"
            if trait.dtype == np.bool_
            else "explain the phenotype"
        )
        raise InputError(
            f"The covariates of {path} {does}, so that nothing is left for a pair to explain. "
            "Choose fewer with --covar-name, and leave out any that follow from the phenotype."
        )
    used, covariates, start, terms = fitted
    if determined := int(np.count_nonzero(complete & ~used)):
        warnings.append(_determined(list(usable.values()), complete, trait, determined))
    for place, column in usable.items():
        if not terms[place]:
            is_constant = len(np.unique(column.values[used])) == 1
            unused[place] = "constant" if is_constant else "explained by earlier covariates"
    warnings += [
        f"The covariate {columns[place].name} is left out: it is {reason}."
        for place, reason in sorted(unused.items())
    ]
    if (
        trait.dtype == np.bool_
        and (count := len(covariates) - 1) > MOST_TERMS_A_SAMPLE * used.sum()
    ):
        warnings.append(
            f"The covariates have {counted(count, 'term')} for {used.sum():,} samples. With so "
            "many, logistic regression gives p-values that are too low. Use fewer, or merge small "
            "categories. Matched sets need conditional regression, which this is not."
        )
    if description:
        description["columns"] = [
            _describe(column, scanned, used, terms.get(place, 0), unused.get(place))
            for place, column in enumerate(columns)
        ]
    total = hashlib.sha256()
    for column in usable.values():
        total.update(bytes([column.categories is None]) + column.values.tobytes())
    return Adjustment(
        used=used,
        trait=trait[used],
        covariates=covariates,
        start=start,
        removed={
            "no_covariate": int(np.count_nonzero(scanned & ~complete)),
            "status_determined": determined,
        },
        description=description,
        warnings=warnings,
        fingerprint=total.hexdigest(),
    )


def with_factors(adjustment: Adjustment, levels: Levels) -> Adjustment | None:
    """With a term for each level but one of some factors. None if they give everyone's trait."""
    columns = [
        Covariate("", own.astype(np.float64), [*map(str, range(own.max() + 1))]) for own in levels
    ]
    return adjustment.with_columns(columns)


def _fit(
    columns: dict[int, Covariate], samples: Flags, trait: Array
) -> tuple[Flags, Floats, Floats, dict[int, int]] | None:
    """The samples whose trait `columns` leave open, and their basis, coefficients and terms."""
    used = samples.copy()
    if trait.dtype != np.bool_:
        covariates, terms = basis_of(columns, used)
        is_left = residuals(covariates, trait[used]).var() >= _EXPLAINED * trait[used].var()
        return (used, covariates, np.empty(0), terms) if is_left else None
    while trait[used].any() and not trait[used].all():
        covariates, terms = basis_of(columns, used)
        start, separated = fit_covariates(covariates, trait[used])
        if not separated.any():
            return used, covariates, start, terms
        used[used] = ~separated
    return None


def _unusable(
    column: Covariate, trait: Array, path: Path, is_named: bool, may_hold_trait: bool
) -> str | None:
    has = ~np.isnan(column.values)
    values, status = column.values[has], trait[has]
    distinct = np.unique(values)
    if len(distinct) == 1:
        return "constant"
    if not len(distinct):
        reason = "missing for every sample"
    elif trait.dtype == np.bool_:
        if len(distinct) != 2 or len(np.unique((values == distinct[0]) == status)) > 1:
            return None
        reason = "the same as case status"
    elif np.array_equal(distinct.searchsorted(values), np.unique(status).searchsorted(status)):
        reason = "the same as the phenotype"
    else:
        return None
    # One table often holds the phenotype, the covariates and more.
    if not is_named and (may_hold_trait or not len(distinct)):
        return reason
    raise InputError(f"The covariate {column.name} in {path} is {reason}. Leave it out.")


def _check_losses(
    columns: list[Covariate], scanned: Flags, complete: Flags, trait: Array, path: Path
) -> list[str]:
    lost = int(np.count_nonzero(scanned & ~complete))
    if not lost:
        return []
    lacking = {column.name: int(np.isnan(column.values[scanned]).sum()) for column in columns}
    worst = max(lacking, key=lacking.__getitem__)
    cause = f"{worst} is missing for {counted(lacking[worst], 'sample')}"
    groups = (
        {"case": trait & scanned, "control": scanned & ~trait}
        if trait.dtype == np.bool_
        else {"sample": scanned}
    )
    shares = {name: 1 - complete[members].mean() for name, members in groups.items()}
    for name in (name for name, share in shares.items() if share == 1):
        raise InputError(
            f"No {name} has every covariate of {path}: {cause}. Fill them in, or choose other "
            "columns with --covar-name."
        )
    if max(shares.values()) <= _NOTABLE_LOSS:
        return []
    who = " and ".join(f"{share:.0%} of the {name}s" for name, share in shares.items())
    return [f"{who} lack a covariate, and are left out: {cause}."]


def basis_of(columns: dict[int, Covariate], used: Flags) -> tuple[Floats, dict[int, int]]:
    """The columns of `Adjustment.covariates`, and how many each covariate adds.

    No test depends on how covariates are scaled or mixed, and in this form they cost no precision.
    """
    n = int(used.sum())
    basis = np.ones((1 + sum(len(c.categories or [0]) for c in columns.values()), n))
    size, terms = 1, {}
    for place, column in columns.items():
        values, before = column.values[used], size
        for term in np.unique(values)[1:] if column.categories else [None]:
            raw = values if term is None else (values == term).astype(np.float64)
            # A power of two, which is exact, keeps squares from overflowing.
            rest = np.ldexp(raw, -np.frexp(np.abs(raw).max())[1])
            rest -= np.median(rest)
            length = np.linalg.norm(rest)
            for _ in range(2):
                rest -= basis[:size] @ rest / n @ basis[:size]
            if (left := np.linalg.norm(rest)) > _COLLINEAR * length:
                basis[size] = rest * (np.sqrt(n) / left)
                size += 1
        terms[place] = size - before
    return basis[:size], terms


def _determined(columns: list[Covariate], complete: Flags, case: Flags, count: int) -> str:
    """The warning for samples that could tell nothing about any pair."""
    causes = []
    for column in columns:
        values, status = column.values[complete], case[complete]
        distinct = np.unique(values)
        for value in distinct if column.categories or len(distinct) == 2 else []:
            own = status[values == value]
            # The warning stays in the result, and so must not give one sample's status.
            if len(own) > 1 and (own.all() or not own.any()):
                label = column.categories[int(value)] if column.categories else f"{value:g}"
                causes.append(f"{column.name} {label} has only {'cases' if own[0] else 'controls'}")
    return (
        f"The covariates alone give the status of {counted(count, 'sample')}, which can say "
        f"nothing about any pair and are left out{': ' * bool(causes)}{listing(causes, 5)}."
    )


def _describe(
    column: Covariate, scanned: Flags, used: Flags, terms: int, left_out: str | None
) -> dict[str, Any]:
    values = column.values[used]
    described: dict[str, Any] = {
        "name": column.name,
        "terms": terms,
        "missing": int(np.isnan(column.values[scanned]).sum()),
        "left_out": left_out,
    }
    if column.categories:
        sizes = np.bincount(values[~np.isnan(values)].astype(np.intp))
        categories = [
            name if size > 1 else "(of one sample)"
            for name, size in zip(column.categories, sizes.tolist(), strict=False)
            if size
        ]
        return described | {"type": "categorical", "categories": categories}
    finite = values[np.isfinite(values)]
    return described | {"type": "numeric", "range": rough_range(finite) if len(finite) else []}
