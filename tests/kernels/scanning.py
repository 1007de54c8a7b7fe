"""Drawing calls, packing and scanning them, and counting them without a kernel."""

import hashlib
from functools import wraps

import numpy as np

from dscan.kernels import Pairing, Screen
from dscan.kernels.contract import SCREEN_SHAPES
from dscan.kernels.trial import synthetic_block
from tests import reference


def remembered(function):
    """Cache a function of arrays and plain values, since every kernel asks the same of it."""
    answers = {}

    def key(value):
        if isinstance(value, np.ndarray):
            return value.shape, value.dtype, hashlib.sha1(np.ascontiguousarray(value)).digest()
        return tuple(value) if isinstance(value, list) else value

    @wraps(function)
    def cached(*arguments):
        keys = tuple(map(key, arguments))
        if keys not in answers:
            answers[keys] = function(*arguments)
        return answers[keys]

    return cached


def draw(rng, variants, samples, levels, missing):
    """Draw [variant, sample] calls, from monomorphic REF to monomorphic ALT. Missing is -1."""
    frequency = rng.choice([0, 0.001, 0.05, 0.3, 0.5, 0.95, 0.9999, 1], (variants, 1))
    calls = rng.binomial(levels - 1, frequency, (variants, samples)).astype(np.int8)
    calls[rng.random(calls.shape) < missing] = -1
    return calls


def random_mask(rng, variants_a, variants_b):
    return np.sort(rng.integers(0, variants_b + 1, (variants_a, 4), np.int32), axis=1)


def allowed_by(mask, variants_b):
    """Return the [a, b] flags of the pairs that a mask asks for."""
    start, skip_start, skip_stop, stop = mask.T[..., None]
    b = np.arange(variants_b)
    return (start <= b) & (b < stop) & ((b < skip_start) | (b >= skip_stop))


def split(calls, sizes):
    """Split calls into their groups of samples."""
    return np.split(calls, np.cumsum(sizes)[:-1], axis=-1)


@remembered
def _scattered_block(calls, sizes, levels):
    order = np.random.default_rng(sum(sizes)).permutation(sum(sizes) + sum(sizes) % 3)
    return synthetic_block(calls, tuple(sizes), levels, order)


def operand(kernel, screen, calls, sizes):
    """Pack calls from a store in which the groups are mixed, and some samples are in neither."""
    return _scattered_block(calls, sizes, SCREEN_SHAPES[screen][1]).operand(kernel)


def tile_of(kernel, screen, a, b, sizes, mask=None):
    return Pairing(operand(kernel, screen, a, sizes), operand(kernel, screen, b, sizes), mask)


def yielded_pairs(kernel, tile, screen, threshold, exact):
    """Scan a tile, and return the [a, b] flags of its candidates.

    Each must come once, with its counts in `exact`: [a, b, group, level of a, level of b].
    """
    times = np.zeros(exact.shape[:2], int)
    for _, batch in kernel.scan([tile], Screen(screen, threshold)):
        assert min(batch.a.min(initial=0), batch.b.min(initial=0)) >= 0
        assert np.array_equal(batch.counts, exact[batch.a, batch.b])
        np.add.at(times, (batch.a, batch.b), 1)
    assert times.max() <= 1, "a pair came twice"
    return times > 0


@remembered
def _count_pair_by_pair(a, b, sizes, levels):
    groups = list(zip(split(a, sizes), split(b, sizes), strict=True))
    return np.array(
        [
            [[reference.joint_counts(x[i], y[j], levels) for x, y in groups] for j in range(len(b))]
            for i in range(len(a))
        ]
    )


def naive_counts(screen, a, b, sizes):
    """Count [a, b, group, level of a, level of b] with the reference, one pair at a time."""
    return _count_pair_by_pair(a, b, sizes, SCREEN_SHAPES[screen][1])


def product_counts(screen, a, b, sizes):
    """Count the same by matrix products, which is quicker for many pairs."""
    levels = np.arange(SCREEN_SHAPES[screen][1])[:, None]
    products = [
        np.tensordot(np.float32(x[:, None] == levels), np.float32(y[:, None] == levels), (2, 2))
        for x, y in zip(split(a, sizes), split(b, sizes), strict=True)
    ]
    return np.stack(products).transpose(1, 3, 0, 2, 4).astype(np.int32)
