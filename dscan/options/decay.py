"""What `ld-decay` takes."""

from dataclasses import asdict, dataclass

from dscan.errors import InputError
from dscan.options import DataOptions, LdOptions
from dscan.options.declare import FILE, FLAG, PATH, Options, as_in, number, option, pick, text

_MOST_BINS = 100_000


@dataclass(frozen=True, kw_only=True)
class _Distances(Options):
    window_kb: float = option(
        300.0, number(0.001, 1e9), "The greatest distance between two variants, in kilobases."
    )
    bin_kb: float = option(1.0, number(0.001, 1e9), "The width of a bin of distances.")
    region: str | None = as_in(LdOptions, "region")
    method: str = as_in(LdOptions, "method")
    missing: str = as_in(LdOptions, "missing")
    seed: int = as_in(LdOptions, "seed")


@dataclass(frozen=True, kw_only=True)
class DecayOptions(DataOptions, _Distances):
    groups: str | None = option(
        None, FILE, "A table of sample names and groups. Each group gets a curve of its own."
    )
    group: str | None = option(
        None, text("NAME"), "Use only this group of --groups, or each of several between commas."
    )
    groups_name: str | None = option(
        None, text("COLUMN"), "The column of --groups to use, by name or by number from 1."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if (self.group or self.groups_name) and not self.groups:
            flag = "--group" if self.group else "--groups-name"
            raise InputError(f"{flag} chooses from a table of groups. Give --groups FILE too.")
        if self.window_kb > _MOST_BINS * self.bin_kb:
            raise InputError(
                f"That is more than {_MOST_BINS:,} bins. Raise --bin-kb, or lower --window-kb."
            )

    def scan(self) -> LdOptions:
        """The scan whose hits, in each group, are the pairs to average."""
        return pick(LdOptions, asdict(self) | {"min_r2": 0, "groups": None, "group": None})


@dataclass(frozen=True, kw_only=True)
class DecayOutputOptions(Options):
    plot: str | None = option(
        None, PATH, "The .png, .svg or .pdf to draw. By default, a .png beside the table."
    )
    overwrite: bool = option(False, FLAG, "Replace the table and the picture if they exist.")
