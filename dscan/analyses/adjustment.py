"""Turning the user's covariates into the samples and columns that every regression shares."""

import hashlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple, Self

import numpy as np

from dscan.arrays import Array, Flags, Floats
from dscan.messages.display import counted, listing
from dscan.messages.errors import InputError
from dscan.options import CovariateOptions
from dscan.results.records import CovariateFileSummary, CovariateSummary
from dscan.stats.added_factor import AddedFactorTests, Levels
from dscan.stats.adjusted import fit_covariates
from dscan.stats.linear import AddedFactorFTests, residuals
from dscan.tables.covariates import Covariate, read_covariates
from dscan.tables.rough_range import rough_range
from dscan.tables.samples import Samples

# A column is explained by the earlier ones if they leave less than this share of its length.
_COLLINEAR = 1e-7
# A logistic test's statistic is inflated by about (covariate terms) / (samples).
_MOST_TERMS_A_SAMPLE = 0.05
# The share of samples that may lack a covariate without a warning.
_NOTABLE_LOSS = 0.1
# A quantity is explained by covariates that leave less than this share of its variance.
_EXPLAINED = 1e-6


@dataclass(frozen=True, kw_only=True)
class Adjustment:
    """The trait and the covariates of the samples that the regressions use."""

    used: Flags
    """For each sample of the store, whether it is used. The next two cover only the used ones."""
    trait: Array
    """Flags for the cases, or a quantitative trait."""
    covariates: Floats
    """[column, sample]: ones, and then uncorrelated columns of variance 1 that span the user's."""
    start: Floats = field(default_factory=lambda: np.empty(0))
    """For case status: the covariates' coefficients in the model without a pair."""
    removed: dict[str, int] = field(default_factory=dict)
    """The number of samples that are left out for each reason."""
    description: CovariateFileSummary | None = None
    warnings: list[str] = field(default_factory=list)
    fingerprint: str = ""
    """A digest of the covariates' values, whatever their file and spelling."""

    @property
    def is_quantity(self) -> bool:
        """Tell whether the trait is quantitative, and not case status."""
        return self.trait.dtype != np.bool_

    @property
    def is_crowded(self) -> bool:
        """Tell whether the covariates have too many terms for a logistic test of these samples."""
        return len(self.covariates) - 1 > _MOST_TERMS_A_SAMPLE * len(self.trait)

    def expand_to_all_samples(self, values: Array) -> Array:
        """Expand values of the used samples to all the store's, with zeros for the others."""
        everyone = np.zeros((*values.shape[:-1], len(self.used)), values.dtype)
        everyone[..., self.used] = values
        return everyone

    @property
    def columns(self) -> list[Covariate]:
        """Return the covariates but the intercept, as unnamed columns over all samples."""
        return [
            Covariate("", values, None)
            for values in self.expand_to_all_samples(self.covariates[1:])
        ]

    def additions(self) -> AddedFactorTests | AddedFactorFTests:
        """Return the model that tests how much one more variant would add to the covariates."""
        if self.is_quantity:
            return AddedFactorFTests(self.covariates, self.trait)
        return AddedFactorTests(self.covariates, self.trait, self.start)

    def with_columns(self, columns: Sequence[Covariate]) -> Self | None:
        """Refit with further covariates. Return None if they leave nothing of the trait."""
        trait = self.expand_to_all_samples(self.trait)
        if self.is_quantity:
            # No sample is lost, so the covariates stay orthogonal.
            fit = _fit_trait(dict(enumerate(columns)), self.used, trait, self.covariates)
        else:
            fit = _fit_trait(dict(enumerate([*self.columns, *columns])), self.used, trait)
        if fit is None:
            return None
        return replace(
            self, used=fit.used, trait=trait[fit.used], covariates=fit.basis, start=fit.coefficients
        )

    def without(self, is_left_out: Flags) -> Self | None:
        """Refit without some of the used samples. Return None if that leaves nothing to explain."""
        used = self.used & ~self.expand_to_all_samples(is_left_out)
        ones = np.ones((1, int(used.sum())))
        fewer = replace(self, used=used, trait=self.trait[~is_left_out], covariates=ones)
        return fewer.with_columns(self.columns)

    def with_components(self, vectors: Floats) -> Self:
        """Refit with principal components, [component, used sample], as further covariates."""
        components = [Covariate("", values) for values in self.expand_to_all_samples(vectors)]
        wider = self.with_columns(components)
        if wider is None:
            raise InputError(
                "The principal components explain the phenotype, so that nothing is left for a "
                "pair. Give fewer with --pcs, or use samples of one population."
            )
        return self.narrowed(wider)

    def narrowed(self, wider: Self) -> Self:
        """Return `wider`, counting as removed the samples whose status its covariates give."""
        lost = self.removed.get("status_determined", 0) + len(self.trait) - len(wider.trait)
        return replace(wider, removed=self.removed | {"status_determined": lost})

    def to_array(self) -> Floats:
        """Return [the trait or a covariate, sample of the store], with NaN for the unused."""
        rows = self.expand_to_all_samples(np.vstack([self.trait, self.covariates[1:]]))
        return np.where(self.used, rows, np.nan)

    @classmethod
    def from_array(cls, rows: Floats, is_quantity: bool) -> Self:
        """Rebuild an adjustment's samples, trait and covariates from `to_array`."""
        used = ~np.isnan(rows[0])
        trait, *columns = rows.compress(used, axis=1)
        covariates = np.array([np.ones(len(trait)), *columns])
        return cls(used=used, trait=trait if is_quantity else trait > 0, covariates=covariates)


class _CovariateFit(NamedTuple):
    """The model of the trait on the covariates alone."""

    used: Flags
    """The samples whose trait the covariates do not determine."""
    basis: Floats
    coefficients: Floats
    """Empty for a quantitative trait."""
    terms: dict[int, int]
    """The number of rows that each covariate adds to `basis`."""


def adjust(
    samples: Samples,
    scanned: Flags,
    trait: Array,
    options: CovariateOptions,
    may_hold_trait: bool = True,
) -> Adjustment:
    """Read --covar, drop the useless columns and incomplete samples, and fit the trait on the rest.

    `trait` covers all `samples`, and is all zeros if there is none. If the file `may_hold_trait`,
    a column that equals the trait is left out, and is no error.
    """
    path = Path(options.covar or "")
    table = read_covariates(options.covar, samples, scanned, options) if options.covar else None
    columns = table.columns if table else []
    warnings = list(table.warnings) if table else []
    # Columns go first, so that no sample is left out for lacking a value that is of no use.
    dropped = {}
    for offset, column in enumerate(columns):
        if reason := _reason_to_drop(column, trait, path, bool(options.covar_name), may_hold_trait):
            dropped[offset] = reason
    usable = {offset: column for offset, column in enumerate(columns) if offset not in dropped}
    complete = scanned.copy()
    for column in usable.values():
        complete &= ~np.isnan(column.values)
    warnings += _check_losses(list(usable.values()), scanned, complete, trait, path)

    fit = _fit_trait(usable, complete, trait)
    if fit is None:
        raise _explained_error(path, trait)
    determined = int(np.count_nonzero(complete & ~fit.used))
    if determined:
        warnings.append(_determined_warning(list(usable.values()), complete, trait, determined))
    dropped |= _redundant_columns(usable, fit)
    warnings += [
        f"The covariate {columns[offset].name} is left out: it is {reason}."
        for offset, reason in sorted(dropped.items())
    ]
    if trait.dtype == np.bool_:
        warnings += _check_term_count(fit)
    description = None
    if table:
        description = CovariateFileSummary(
            source=path.name,
            samples_not_in_file=table.absent,
            unmatched_rows=table.unmatched,
            columns=[
                _describe_covariate(column, scanned, fit.used, fit.terms.get(i, 0), dropped.get(i))
                for i, column in enumerate(columns)
            ],
        )
    return Adjustment(
        used=fit.used,
        trait=trait[fit.used],
        covariates=fit.basis,
        start=fit.coefficients,
        removed={
            "no_covariate": int(np.count_nonzero(scanned & ~complete)),
            "status_determined": determined,
        },
        description=description,
        warnings=warnings,
        fingerprint=_digest_values(usable.values()),
    )


def _explained_error(path: Path, trait: Array) -> InputError:
    """Return the error for covariates that determine the trait of every sample."""
    does = (
        "tell the cases from the controls" if trait.dtype == np.bool_ else "explain the phenotype"
    )
    return InputError(
        f"The covariates of {path} {does}, so that nothing is left for a pair to explain. "
        "Choose fewer with --covar-name, and leave out any that follow from the phenotype."
    )


def _redundant_columns(columns: dict[int, Covariate], fit: _CovariateFit) -> dict[int, str]:
    """Map each covariate that adds no term to the fit to the reason why."""
    reasons = {}
    for offset, column in columns.items():
        if not fit.terms[offset]:
            is_constant = len(np.unique(column.values[fit.used])) == 1
            reasons[offset] = "constant" if is_constant else "explained by earlier covariates"
    return reasons


def _check_term_count(fit: _CovariateFit) -> list[str]:
    """Return a warning if a logistic model has too many covariate terms for its samples."""
    terms = len(fit.basis) - 1
    samples = fit.used.sum()
    if terms <= _MOST_TERMS_A_SAMPLE * samples:
        return []
    return [
        f"The covariates have {counted(terms, 'term')} for {samples:,} samples. With so "
        "many, logistic regression overstates odds ratios, though its p allows for that. Use "
        "fewer, or merge small categories."
    ]


def _digest_values(columns: Iterable[Covariate]) -> str:
    """Return a digest of the covariates' values, and of which of them are numeric."""
    digest = hashlib.sha256()
    for column in columns:
        digest.update(bytes([column.categories is None]) + column.values.tobytes())
    return digest.hexdigest()


def with_factors(adjustment: Adjustment, levels: Levels) -> Adjustment | None:
    """Refit with further categorical covariates, given as each sample's level of each factor.

    Return None if they determine every sample's trait.
    """
    columns = [
        Covariate("", factor.astype(np.float64), [*map(str, range(factor.max() + 1))])
        for factor in levels
    ]
    return adjustment.with_columns(columns)


def _fit_trait(
    columns: dict[int, Covariate], samples: Flags, trait: Array, earlier: Floats | None = None
) -> _CovariateFit | None:
    """Fit the trait on the covariates. Return None if they leave nothing of it to explain.

    A quantity's covariates may extend an `earlier` basis.
    Samples whose case status the covariates separate perfectly are dropped, and the rest refitted.
    """
    used = samples.copy()
    if trait.dtype != np.bool_:
        basis, terms = _orthogonal_basis(columns, used, earlier)
        has_residual = residuals(basis, trait[used]).var() >= _EXPLAINED * trait[used].var()
        return _CovariateFit(used, basis, np.empty(0), terms) if has_residual else None
    while trait[used].any() and not trait[used].all():
        basis, terms = _orthogonal_basis(columns, used)
        coefficients, separated = fit_covariates(basis, trait[used])
        if not separated.any():
            return _CovariateFit(used, basis, coefficients, terms)
        used[used] = ~separated
    return None


def _reason_to_drop(
    column: Covariate, trait: Array, path: Path, is_named: bool, may_hold_trait: bool
) -> str | None:
    """Say why a covariate is useless: it is constant, empty or the trait itself; else None.

    An empty one, or the trait, is an error if the user has named the column.
    """
    is_known = ~np.isnan(column.values)
    values = column.values[is_known]
    status = trait[is_known]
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
    """Warn if many samples lack a covariate, and raise if all cases or all controls do."""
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
    for name, share in shares.items():
        if share == 1:
            raise InputError(
                f"No {name} has every covariate of {path}: {cause}. Fill them in, or choose other "
                "columns with --covar-name."
            )
    if max(shares.values()) <= _NOTABLE_LOSS:
        return []
    who = " and ".join(f"{share:.0%} of the {name}s" for name, share in shares.items())
    return [f"{who} lack a covariate, and are left out: {cause}."]


def _orthogonal_basis(
    columns: dict[int, Covariate], used: Flags, earlier: Floats | None = None
) -> tuple[Floats, dict[int, int]]:
    """Orthogonalise the covariates by Gram-Schmidt, and count the terms that each one adds.

    The basis is `Adjustment.covariates`. No test depends on how covariates are scaled or mixed, and
    in this form they cost no precision.
    """
    n = int(used.sum())
    earlier = np.ones((1, n)) if earlier is None else earlier
    size = len(earlier)
    basis = np.empty((size + sum(len(c.categories or [0]) for c in columns.values()), n))
    basis[:size] = earlier
    terms = {}
    for offset, column in columns.items():
        values = column.values[used]
        size_before = size
        for category in np.unique(values)[1:] if column.categories else [None]:
            term = values if category is None else (values == category).astype(np.float64)
            # A power of two, which is exact, keeps squares from overflowing.
            residual = np.ldexp(term, -np.frexp(np.abs(term).max())[1])
            residual -= np.median(residual)
            length = np.linalg.norm(residual)
            # The second round removes the rounding errors of the first.
            for _ in range(2):
                residual -= basis[:size] @ residual / n @ basis[:size]
            residual_length = np.linalg.norm(residual)
            if residual_length > _COLLINEAR * length:
                basis[size] = residual * (np.sqrt(n) / residual_length)
                size += 1
        terms[offset] = size - size_before
    return basis[:size], terms


def _determined_warning(columns: list[Covariate], complete: Flags, case: Flags, count: int) -> str:
    """Write the warning that the covariates alone give the status of `count` samples."""
    causes = []
    for column in columns:
        values = column.values[complete]
        distinct = np.unique(values)
        for value in distinct if column.categories or len(distinct) == 2 else []:
            is_case = case[complete][values == value]
            # The warning stays in the result, and so must not give one sample's status.
            if len(is_case) > 1 and (is_case.all() or not is_case.any()):
                label = column.categories[int(value)] if column.categories else f"{value:g}"
                group = "cases" if is_case[0] else "controls"
                causes.append(f"{column.name} {label} has only {group}")
    examples = f": {listing(causes, 5)}" if causes else ""
    return (
        f"The covariates alone give the status of {counted(count, 'sample')}, which can say "
        f"nothing about any pair and are left out{examples}."
    )


def _describe_covariate(
    column: Covariate, scanned: Flags, used: Flags, terms: int, left_out: str | None
) -> CovariateSummary:
    """Describe a covariate for the summary, without giving away any one sample's value."""
    values = column.values[used]
    summary = CovariateSummary(
        name=column.name,
        terms=terms,
        missing=int(np.isnan(column.values[scanned]).sum()),
        left_out=left_out,
        type="categorical" if column.categories else "numeric",
    )
    if column.categories:
        sizes = np.bincount(values[~np.isnan(values)].astype(np.intp))
        categories = [
            name if size > 1 else "(of one sample)"
            for name, size in zip(column.categories, sizes.tolist(), strict=False)
            if size
        ]
        return summary.replace(categories=categories)
    finite = values[np.isfinite(values)]
    return summary.replace(range=rough_range(finite) if len(finite) else [])
