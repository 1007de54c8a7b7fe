"""Each row's p and z, from whichever columns summary statistics have."""

import math
from collections.abc import Mapping
from decimal import Context, Decimal, localcontext

import numpy as np

from dscan.arrays import Floats
from dscan.arrow import distinct
from dscan.options.limits import MAX_NEGLOG10_P
from dscan.tables.piece import Piece

Z_ROLES = ("effect", "ratio", "se", "z", "stat", "score", "score_variance")
# The role of each logarithm of p, with the factor that makes it -log10 p.
LOG_FACTORS = {"neglog10_p": 1.0, "log10_p": -1.0, "ln_p": -1 / math.log(10)}
_SCALE_REMEDY = "Say what the column holds with --p-scale neglog10, log10 or ln."
# The -log10 of 0, and of the two smallest doubles, which programs write for any p below them.
_UNDERFLOWS = np.array([np.inf, 307.65, 323.3])


class StatisticsValues:
    """The numbers of a table whose `columns` have these roles."""

    def __init__(self, columns: Mapping[str, int]) -> None:
        self._columns = columns
        self.roles_read: set[str] = set()

    def neglog10_p(self, piece: Piece) -> Floats:
        """Return each row's -log10 p, which is that of z in a table without p."""
        has_p = not self._columns.keys().isdisjoint(["p", *LOG_FACTORS])
        logs = self._stated_p(piece) if has_p else _neglog10_of_z(self._z(piece))
        return np.where(logs > MAX_NEGLOG10_P, np.inf, logs)

    def signed_z(self, piece: Piece) -> Floats:
        """Return each row's z, which as a last resort is that of its p, with its effect's sign."""
        z = self._z(piece)
        effects = self._effects(piece)
        lacks_z = np.isnan(z) & np.isfinite(effects)
        if lacks_z.any():
            sizes = _z_of_neglog10(self._stated_p(piece.where(lacks_z)))
            sizes[np.isinf(sizes)] = np.nan
            z[lacks_z] = np.sign(effects[lacks_z]) * sizes
        return z

    def numbers(self, piece: Piece, role: str) -> Floats:
        """Read a role's column, or return NaN for each row if it has none."""
        self.roles_read.add(role)
        column = self._columns.get(role)
        return np.full(len(piece.lines), np.nan) if column is None else piece.numbers(column)

    def _effects(self, piece: Piece) -> Floats:
        """Return each row's effect, or else the logarithm of its odds or hazard ratio."""
        effects = self.numbers(piece, "effect")
        with np.errstate(all="ignore"):
            return np.where(np.isnan(effects), np.log(self.numbers(piece, "ratio")), effects)

    def _z(self, piece: Piece) -> Floats:
        """Return each row's effect / se, or else its z, its score's z or a signed STAT."""
        effects = self._effects(piece)
        se, z, stat, score, variance = (self.numbers(piece, role) for role in Z_ROLES[2:])
        with np.errstate(all="ignore"):
            # PLINK 1.9's STAT has the effect's sign. One that has not is a chi-square.
            is_signed = np.isfinite(effects) & (not (effects * stat < 0).any())
            sources = [effects / se, z, score / variance**0.5, np.where(is_signed, stat, np.nan)]
        return np.select([np.isfinite(source) for source in sources], sources, np.nan)

    def _stated_p(self, piece: Piece) -> Floats:
        """Return each row's -log10 p. Where p has underflowed, a logarithm or z stands in."""
        if "p" not in self._columns:
            return self._logarithms(piece)
        self.roles_read.add("p")
        logs = _read_plain_p(piece, self._columns["p"])
        is_lost = logs > 300
        is_lost[is_lost] = np.isclose(logs[is_lost, None], _UNDERFLOWS, 0, 0.01).any(axis=1)
        if is_lost.any():
            lost = piece.where(is_lost)
            others = self._logarithms(lost)
            if not np.isfinite(others).all():
                others = np.where(np.isfinite(others), others, _neglog10_of_z(self._z(lost)))
            # Whatever stands in, such a p is below all that the column could spell.
            floor = min(logs.max(initial=0, where=~is_lost & (logs >= 0)), _UNDERFLOWS[1])
            logs[is_lost] = np.where(np.isnan(others), logs[is_lost], np.maximum(others, floor))
        return logs

    def _logarithms(self, piece: Piece) -> Floats:
        """Read any column of p's logarithm as -log10 p, and refuse a value of the wrong sign."""
        for role in LOG_FACTORS.keys() & self._columns.keys():
            logs = LOG_FACTORS[role] * self.numbers(piece, role)
            fault = "which has the wrong sign, as ln p would under LOG10P"
            piece.refuse(self._columns[role], logs < -1e-6, fault, _SCALE_REMEDY)
            return np.abs(logs)
        return np.full(len(piece.lines), np.nan)


def _read_plain_p(piece: Piece, column: int) -> Floats:
    """Read a column of p-values as -log10 p. Those too small for a double stay exact."""
    values = piece.numbers(column)
    piece.refuse(column, (values < 0) | (values > 1), "which is no p-value", _SCALE_REMEDY)
    with np.errstate(divide="ignore"):
        logs: Floats = np.abs(np.log10(values))
    is_tiny = values < 1e-300
    tiny = piece.where(is_tiny)
    cells, codes = distinct(tiny.texts(column))
    with localcontext(Context(traps=[])):
        exact = np.array([float(Decimal(cell.replace(",", ".")).log10()) for cell in cells])
    tiny.refuse(column, np.isnan(exact)[codes], "which is no p-value")
    logs[is_tiny] = -exact[codes]
    return logs


def _neglog10_of_z(z: Floats) -> Floats:
    """Return -log10 of the two-sided p of normal scores."""
    from scipy.special import log_ndtr

    logs: Floats = np.abs(log_ndtr(-np.abs(z)) + math.log(2)) / math.log(10)
    return logs


def _z_of_neglog10(logs: Floats) -> Floats:
    """Return the size of the normal scores whose two-sided p have these -log10."""
    from scipy.special import ndtri_exp

    sizes: Floats = -ndtri_exp(-logs * math.log(10) - math.log(2))
    return sizes
