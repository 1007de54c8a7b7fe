"""What a picture of a result shows."""

from dataclasses import dataclass
from typing import Any

from dscan.errors import InputError
from dscan.options.declare import FLAG, Kind, Options, choice, option, whole


def _pair(value: Any) -> str | None:
    # The text is never split, since an ID may itself hold a comma.
    if isinstance(value, list | tuple) and len(value) == 2:
        value = ",".join(map(str, value))
    return value if isinstance(value, str) and "," in value[1:-1] else None


_PAIR = Kind(str, "ID,ID", "two variant IDs, such as rs123,rs456", _pair)


@dataclass(frozen=True, kw_only=True)
class PlotOptions(Options):
    statistic: str | None = option(
        None, choice("r2", "dprime"), "LD: colour by r2, the default, or by |D'|."
    )
    aggregate: str | None = option(
        None,
        choice("max", "mean"),
        "LD: show the highest of the hits in a bin, the default, or their mean.",
    )
    pair: str | None = option(
        None, _PAIR, "Epistasis: draw the case/control table of the hit with these two IDs."
    )
    rank: int | None = option(
        None, whole(1), "Epistasis: draw the case/control table of this hit; 1 is the best."
    )
    region_pair: int | None = option(
        None, whole(0), "Which region pair of a scan with --pairs to draw, from 0."
    )
    overwrite: bool = option(False, FLAG, "Replace the file if it exists.")

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.pair and self.rank:
            raise InputError("--pair and --rank both choose a hit. Give one.")
