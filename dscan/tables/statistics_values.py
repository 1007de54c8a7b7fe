"""Each row's p and z, from whichever columns summary statistics have."""

import math
from collections.abc import Mapping
from contextlib import suppress
from decimal import Context, Decimal, localcontext

import numpy as np

from dscan.arrays import Array, Floats
from dscan.arrow import distinct
from dscan.messages.errors import InputError
from dscan.options.limits import MAX_NEGLOG10_P
from dscan.tables.piece import Piece

Z_ROLES = ("effect", "ratio", "se", "z", "stat", "score", "score_variance")
# The role of each logarithm of p, with the factor that makes it -log10 p.
LOG_FACTORS = {"neglog10_p": 1.0, "log10_p": -1.0, "ln_p": -1 / math.log(10)}
_SCALE_REMEDY = "Write NA if it is missing, or else give --p-scale neglog10, log10 or ln."
# As -log10 p: where programs begin to cut p off, and the least double.
_NEAR_UNDERFLOW = 299.9
_LEAST_DOUBLE = 323.4


class StatisticsValues:
    """The numbers of a table whose `columns` have these roles."""

    def __init__(self, columns: Mapping[str, int]) -> None:
        self._columns = columns
        self._stand_ins: dict[int, float] = {}
        self.roles_read: set[str] = set()

    def neglog10_p(self, piece: Piece) -> Floats:
        """Return each row's -log10 p, which is that of z in a table without p."""
        has_p = not self._columns.keys().isdisjoint(["p", *LOG_FACTORS])
        logs = self._stated_p(piece) if has_p else _neglog10_of_z(self._z(piece))
        if (logs >= _NEAR_UNDERFLOW).any():
            tiny = piece.where(logs >= _NEAR_UNDERFLOW)
            # Columns that hold no such numbers are of no use here, and do no harm.
            with suppress(InputError):
                others = self._logarithms(tiny) if "p" in self._columns else np.array(np.nan)
                if not np.isfinite(others).all():
                    others = np.where(np.isfinite(others), others, _neglog10_of_z(self._z(tiny)))
                self._stand_ins.update(zip(tiny.lines.tolist(), others.tolist(), strict=True))
        return np.where(logs > MAX_NEGLOG10_P, np.inf, logs)

    def rank_underflows(self, logs: Floats, lines: Array) -> int:
        """Replace those of all rows' `logs` that have underflowed, and count the ties that remain.

        They are the p of 0, and those that tie at a floor such as 2.2e-308. The file's logarithm
        or z stands in, but each stays below every p that the column has spelt.
        """
        highest = logs.max(initial=0, where=logs < np.inf)
        is_floor = _NEAR_UNDERFLOW <= highest <= _LEAST_DOUBLE and np.sum(logs == highest) > 1
        lost = np.flatnonzero(np.isinf(logs) | (is_floor & (logs == highest)))
        stand_ins = np.array([self._stand_ins.get(line, np.nan) for line in lines[lost].tolist()])
        ranked = np.maximum(stand_ins, min(highest, _LEAST_DOUBLE) + 1e-9 * stand_ins)
        logs[lost] = np.where(np.isnan(ranked), logs[lost], ranked)
        return int(np.isnan(ranked).sum())

    def frequencies(self, piece: Piece) -> Floats:
        """Return the effect alleles' frequencies, which are NaN if they are no plain numbers."""
        with suppress(InputError):
            return self._numbers(piece, "frequency")
        return np.full(len(piece.lines), np.nan)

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

    def _numbers(self, piece: Piece, role: str) -> Floats:
        """Read a role's column, or return NaN for each row if it has none."""
        self.roles_read.add(role)
        column = self._columns.get(role)
        return np.full(len(piece.lines), np.nan) if column is None else piece.numbers(column)

    def _effects(self, piece: Piece) -> Floats:
        """Return each row's effect, or else the logarithm of its odds or hazard ratio."""
        effects = self._numbers(piece, "effect")
        with np.errstate(all="ignore"):
            return np.where(np.isnan(effects), np.log(self._numbers(piece, "ratio")), effects)

    def _z(self, piece: Piece) -> Floats:
        """Return each row's effect / se, or else its z, its score's z or a signed STAT."""
        effects = self._effects(piece)
        se, z, stat, score, variance = (self._numbers(piece, role) for role in Z_ROLES[2:])
        with np.errstate(all="ignore"):
            # PLINK 1.9's STAT has the effect's sign. One that has not is a chi-square.
            is_signed = np.isfinite(effects) & (not (effects * stat < 0).any())
            sources = [effects / se, z, score / variance**0.5, np.where(is_signed, stat, np.nan)]
        return np.select([np.isfinite(source) for source in sources], sources, np.nan)

    def _stated_p(self, piece: Piece) -> Floats:
        """Return each row's -log10 p, from the column of p or else from that of its logarithm."""
        if "p" not in self._columns:
            return self._logarithms(piece)
        self.roles_read.add("p")
        return _read_plain_p(piece, self._columns["p"])

    def _logarithms(self, piece: Piece) -> Floats:
        """Read any column of p's logarithm as -log10 p, and refuse a value of the wrong sign."""
        for role in LOG_FACTORS.keys() & self._columns.keys():
            logs = LOG_FACTORS[role] * self._numbers(piece, role)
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
