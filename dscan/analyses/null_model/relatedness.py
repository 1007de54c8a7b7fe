"""Allowing for related or structured samples: by a mixed model, or else by principal components."""

import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from dscan.analyses.kinship.matrix import Relationships
from dscan.analyses.null_model.genome_sample import GenomeSample
from dscan.analyses.null_model.model import NullModel
from dscan.analyses.pca.components import components_of
from dscan.arrays import Singles
from dscan.jobs import Context
from dscan.machine.memory import BASE_BYTES
from dscan.machine.resources import available_memory
from dscan.messages.display import counted, size
from dscan.messages.errors import InputError
from dscan.options import KINSHIP_WORDS
from dscan.stats import mixed_model
from dscan.stats.inflation import PairInflation
from dscan.stats.linear import residuals
from dscan.stats.mixed_model import Whitener
from dscan.stats.mixed_regression import Mixed
from dscan.study import Study
from dscan.tables.kinship import read_kinship

MOST_SAMPLES = 20_000
COMPONENTS = 10
_PAIRS_UNDER_THE_MODEL = 2000
_STAND_IN_H = 0.5
# Finding h takes about so many times as long as making one whitener.
_FITS_PER_WHITENER = 5


def measure_inflation(
    sample: GenomeSample, model: NullModel, is_flipped: bool = False
) -> PairInflation | None:
    """Measure the pair inflation, given the model's covariates and main effects.

    If the residuals get random signs, only what unequal variances add to it is left.
    """
    fixed = model.as_quantity.conditioned
    if fixed is None:
        return None
    left = residuals(fixed.covariates, fixed.trait)
    if is_flipped:
        left = residuals(
            fixed.covariates, left * np.random.default_rng(0).choice([-1, 1], len(left))
        )
    return sample.pair_inflation(fixed.covariates, left)


def obstacle_to_mixed_model(context: Context, samples: int) -> str | None:
    """Say why no mixed model of so many samples can be fitted here, if none can."""
    if samples > MOST_SAMPLES:
        return f"a mixed model takes at most {MOST_SAMPLES:,} samples, and there are {samples:,}"
    needed = BASE_BYTES + mixed_model.bytes_needed(samples)
    if needed > (context.memory_limit or available_memory()):
        return f"a mixed model of {samples:,} samples needs a --memory of {size(needed)}"
    return None


def fit_mixed_model(
    context: Context,
    genome: Study,
    kinship: str,
    model: NullModel,
    h: float | None,
    sample: GenomeSample,
) -> tuple[NullModel, str, float | None]:
    """Return the mixed model, the source of its kinship, and h, which is found unless given.

    `kinship` is the option's value. A dry run projects the work, and has a stand-in without an h.
    """
    is_dry_run = context.session.dry_run
    relationships = None
    if kinship in KINSHIP_WORDS:
        relationships = Relationships(context, genome)
        if not relationships.variants:
            raise InputError(
                "A mixed model needs common autosomal variants, and there is none. Give more of "
                "the genome, a matrix as --kinship PREFIX, or --kinship none."
            )
        source = counted(relationships.variants, "common variant")
        matrix = _stand_in(sample) if is_dry_run else relationships.compute()
    else:
        source = Path(kinship).name
        matrix = read_kinship(kinship, genome.stores.first.samples, genome.samples)
    is_copy = mixed_model.find_copies(matrix, model.adjustment.trait)
    if is_copy.any() and (distinct := model.adjustment.without(is_copy)):
        is_kept = distinct.used[model.adjustment.used]
        matrix = matrix[np.ix_(is_kept, is_kept)]
        model = replace(model, adjustment=distinct)
    mixed_model.blend_with_square(matrix)
    if h is None and not is_dry_run:
        fixed = model.as_quantity.conditioned
        assert fixed
        h = mixed_model.reml_heritability(matrix, fixed.covariates, fixed.trait)
    started = time.perf_counter()
    whitener = Whitener.of(matrix, _STAND_IN_H if h is None else h)
    if is_dry_run and relationships:
        seconds = (1 + _FITS_PER_WHITENER) * (time.perf_counter() - started)
        context.skipped.append(relationships.skipped_work()._replace(serial_seconds=seconds))
    return replace(model, whitener=whitener), source, h


def inflation_left(sample: GenomeSample, model: NullModel) -> float | None:
    """Measure the inflation that a mixed model leaves in tests of several df, if pairs suffice."""
    pairs = sample.far_pairs(_PAIRS_UNDER_THE_MODEL)
    mixed = model.linear()
    if len(pairs.a) < _PAIRS_UNDER_THE_MODEL or not isinstance(mixed, Mixed):
        return None
    return round(mixed.inflation_left(pairs), 3)


def _stand_in(sample: GenomeSample) -> Singles:
    """Return relationships from a sample of the variants, for a dry run."""
    allele_counts = sample.allele_counts(slice(None))
    return allele_counts.T @ allele_counts


def with_components(context: Context, genome: Study, model: NullModel, count: int) -> NullModel:
    """Return the model with so many principal components as further covariates."""
    adjustment = model.adjustment.with_components(components_of(context, genome, count))
    return replace(model, adjustment=adjustment)


def check_unrelated(sample: GenomeSample, model: NullModel, obstacle: str) -> None:
    """Refuse a scan that relatedness still inflates, given principal components."""
    inflation = measure_inflation(sample, model)
    of_variances = measure_inflation(sample, model, is_flipped=True)
    if inflation and of_variances and inflation.mean > inflation.limit * max(of_variances.mean, 1):
        raise InputError(
            f"The samples are related: with {COMPONENTS} principal components, the pair inflation "
            f"is still {inflation.mean:.2f}, so many hits would be false. But {obstacle}. Scan "
            "fewer samples or unrelated ones with --samples, or give more --memory if that is "
            "what is lacking. --kinship none scans without allowing for relatedness."
        )
