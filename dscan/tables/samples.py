"""Matching samples by name: between two genotype files, and between genotypes and a table."""

from collections import Counter
from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import repeat
from unicodedata import normalize

import numpy as np

from dscan.arrays import Ints
from dscan.messages.display import quoted
from dscan.messages.errors import InputError
from dscan.tables.escaping import original_names, written_spellings


@dataclass(frozen=True)
class Samples:
    """The names (IIDs) of some samples, and their families (FIDs) if those are known."""

    names: Sequence[str]
    families: Sequence[str] | None = None

    def label(self, sample: int) -> str:
        """Return a sample's name, after its family's if the name is only a number."""
        name = self.names[sample]
        family = self.families[sample] if self.families else "0"
        return f"{family} {name}" if name.isdigit() and family not in ("0", name) else name

    @cached_property
    def _by_name(self) -> dict[Hashable, int]:
        """Map each name to its match."""
        return _matches_of(self.names)

    @cached_property
    def _by_family_and_name(self) -> dict[Hashable, int]:
        """Map each family and name to its match."""
        return _matches_of([*zip(self.families or (), self.names, strict=False)])

    @cached_property
    def _by_other_spelling(self) -> dict[Hashable, int]:
        """Map escaped names, and the IIDs of names that PLINK has joined, to their matches."""
        escaped = written_spellings(self.names)
        by_iid = _matches_of(joined_iids(self.names) or [])
        return by_iid | {cell: self._by_name[name] for cell, name in escaped.items()}

    def __contains__(self, cell: object) -> bool:
        """Tell whether a cell may mean one of the samples, as its name or as an alias."""
        return cell in self._by_name or self._match_alias(str(cell)) != -1

    def _match_alias(self, cell: str) -> int:
        """Match another spelling of a name, such as the FID_IID that PLINK writes in a VCF."""
        matches = {self._by_other_spelling.get(cell, -1)}
        if not cell.isascii():
            # macOS stores an accent apart from its letter.
            matches |= {self._by_name.get(normalize(form, cell), -1) for form in ("NFC", "NFD")}
        words = cell.split("_", 8)
        for cut in range(1, len(words)):
            family, name = map("_".join, (words[:cut], words[cut:]))
            if (match := self._by_name.get(name, -1)) != -1:
                is_plain = family in ("0", name)
                matches.add(match if is_plain else self._by_family_and_name.get((family, name), -1))
        matches.discard(-1)
        return matches.pop() if len(matches) == 1 else -max(len(matches), 1)

    def match(self, others: "Samples") -> Ints:
        """Return the match of each of `others`: its sample, -1 for none, or -n if it may be n.

        Families count only where a name is repeated, since programs fill them in differently.
        """
        names = _unescape(others.names, self.names)
        families = others.families and _unescape(others.families, self.families or ())
        matches = np.fromiter(map(self._by_name.get, names, repeat(-1)), np.int64, len(names))
        unknown = np.flatnonzero(matches == -1).tolist()
        if families and self.families:
            is_repeated = np.bincount(matches.clip(-1) + 1)[matches.clip(-1) + 1] > 1
            for other in np.flatnonzero((matches < -1) | (is_repeated & (matches >= 0))).tolist():
                matches[other] = self._by_family_and_name.get((families[other], names[other]), -1)
        if families:
            matches[unknown] = [self._by_name.get(f"{families[i]}_{names[i]}", -1) for i in unknown]
        # An alias counts only for a sample that nothing names outright.
        is_named = np.isin(np.arange(len(self.names)), matches)
        times = Counter(names[other] for other in unknown if families)
        for other in unknown:
            name = others.names[other]
            if matches[other] == -1 and times[name] < 2 and others.label(other) == name:
                match = self._match_alias(name)
                matches[other] = -1 if match >= 0 and is_named[match] else match
        return matches


def _matches_of(keys: Sequence[Hashable]) -> dict[Hashable, int]:
    """Map each key to its offset, or to -n if it occurs n times."""
    matches = dict(zip(keys, range(len(keys)), strict=True))
    if len(matches) < len(keys):
        matches |= {key: -times for key, times in Counter(keys).items() if times > 1}
    return matches


def _unescape(cells: Sequence[str], names: Sequence[str]) -> Sequence[str]:
    """Replace the cells that dscan wrote in an escaped form by the names that they stand for."""
    originals = written_spellings(names) and original_names(set(cells), names)
    return [originals.get(cell, cell) for cell in cells] if originals else cells


def joined_iids(names: Sequence[str]) -> list[str] | None:
    """Return the IIDs if every name is FID_IID as PLINK writes it, and otherwise None."""
    iids = []
    for name in names:
        half = name[: len(name) // 2]
        family, _, iid = name.partition("_")
        if name == f"{half}_{half}":
            iid = half
        # A number is unique only within its family, and two underscores can be cut in two ways.
        elif not iid or (family != "0" and (iid.isdigit() or "_" in iid)):
            return None
        iids.append(iid)
    return iids if len(set(iids)) == len(iids) else None


def sample_order(first: Samples, other: Samples, files: Sequence[object]) -> Ints | None:
    """Return the number in `other` of each of `first`'s samples, or -1 if it is absent.

    Return None if the two lists are the same. `files` name the two in errors.
    """
    if list(first.names) == list(other.names) and (
        not (first.families and other.families) or list(first.families) == list(other.families)
    ):
        return None
    order = other.match(first)
    backward = first.match(other)
    is_ambiguous = order < -1
    for j in np.flatnonzero(backward >= 0).tolist():
        is_ambiguous[backward[j]] |= order[backward[j]] not in (-1, j)
        order[backward[j]] = j
    # Person 1 of family A is not person 1 of family B.
    for i, j in enumerate(order.tolist()):
        if j >= 0 and len({first.label(i), other.label(j)} - {first.names[i], other.names[j]}) > 1:
            order[i] = -1
    is_repeated = np.bincount(order[order >= 0], minlength=len(backward)) > 1
    for side, flags in enumerate([is_ambiguous, is_repeated | (backward < -1)]):
        if flags.any():
            name = quoted((first, other)[side].names[int(flags.argmax())])
            raise InputError(
                f"{files[1 - side]} repeats the sample name {name}, so it cannot be matched with "
                f"{files[side]}. Give each sample its own name."
            )
    return None if np.array_equal(order, np.arange(len(other.names))) else order
