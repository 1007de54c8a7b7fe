"""GWAS-VCF, whose statistics lie in the FORMAT fields of a column for each study."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from typing import TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from dscan.arrow import distinct, from_numpy, from_text, to_numpy
from dscan.tables.piece import Piece
from dscan.tables.variant_table import HeadedTable

T = TypeVar("T")

_ALT = 4
_FORMAT = 8
_ABSENT = 1 << 32
_FIELDS = ("ES", "SE", "EZ", "LP", "AF")


class GwasVcf(HeadedTable):
    """A VCF as a table with a further column, such as `study1/FMT/ES`, for each study's fields."""

    def __init__(self, plain: HeadedTable) -> None:
        super().__init__(plain.table, plain.header)
        self._plain = plain
        used = {key for row in plain.table.top for key in row.cell(_FORMAT).split(":")}
        studies = range(_FORMAT + 1, len(plain.headings))
        fields = [(study, key) for study in studies for key in _FIELDS if key in used]
        self._fields = dict(enumerate(fields, len(plain.headings)))
        own = [f"{self.headings[study]}/FMT" for study in studies]
        named = [f"{self.headings[study]}/FMT/{key}" for study, key in fields]
        self.headings = self.headings[: _FORMAT + 1] + own + named

    @staticmethod
    def fits(table: HeadedTable) -> bool:
        """Tell whether a table has the columns of a VCF with samples."""
        return table.headings[_FORMAT - 1 : _FORMAT + 1] == ["INFO", "FORMAT"]

    def pieces(self, convert: Callable[[Piece], T], also: Iterable[int] = ()) -> Iterator[T]:
        wanted = {*self.columns.values(), *also}
        fields = {column: self._fields[column] for column in wanted & self._fields.keys()}

        def expand(piece: Piece) -> T:
            """Convert a piece, after adding the fields."""
            has_alts = to_numpy(pc.match_substring(piece.texts(_ALT), ","))
            piece.refuse(_ALT, has_alts, "which is several", "Split it with `bcftools norm -m-`.")
            columns = {column: _field(piece, *field) for column, field in fields.items()}
            return convert(replace(piece, headings=self.headings, columns=piece.columns | columns))

        studies = (study for study, _ in fields.values())
        return self._plain.pieces(expand, [_ALT, _FORMAT, *studies, *(wanted - fields.keys())])


def _field(piece: Piece, study: int, key: str) -> pa.Array:
    """Return one field of a study's column. It is empty in rows whose FORMAT or cell lacks it."""
    formats, codes = distinct(piece.texts(_FORMAT))
    keys_of_formats = [text.split(":") for text in formats]
    offsets = [keys.index(key) if key in keys else _ABSENT for keys in keys_of_formats]
    cells = pc.split_pattern(piece.texts(study), ":")
    starts = to_numpy(cells.offsets)
    wanted = starts[:-1] + np.array(offsets, np.int64)[codes]
    values = pa.concat_arrays([cells.values, from_text([""])])
    return values.take(from_numpy(np.where(wanted < starts[1:], wanted, len(values) - 1)))
