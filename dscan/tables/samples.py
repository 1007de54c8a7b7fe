"""Matching samples by name: between two genotype files, and between genotypes and a table."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from unicodedata import normalize

import numpy as np

from dscan.arrays import Ints
from dscan.messages.display import quoted
from dscan.messages.errors import InputError
from dscan.tables.escaping import original_names, written_spellings


@dataclass(frozen=True)
class Samples:
    names: Sequence[str]
    families: Sequence[str] | None = None

    def label(self, place: int) -> str:
        """Its name. A mere number, which is often one within a family, goes with the family's."""
        name, family = self.names[place], self.families[place] if self.families else "0"
        return f"{family} {name}" if name.isdigit() and family not in ("0", name) else name

    @cached_property
    def spellings(self) -> set[str]:
        """Each name that may mean one of them."""
        return {*self.names, *self._aliases, *written_spellings(self.names)}

    @cached_property
    def _aliases(self) -> dict[str, list[int]]:
        """The samples' places by their names as PLINK joins FID and IID in a VCF, or before it."""
        aliases, iids = defaultdict(list), joined_iids(self.names)
        for place, name in enumerate(self.names):
            spelt = {f"0_{name}", f"{name}_{name}", iids[place] if iids else name}
            if self.families:
                spelt.add(f"{self.families[place]}_{name}")
            if not name.isascii():
                # macOS stores an accent apart from its letter.
                spelt |= {normalize("NFC", name), normalize("NFD", name)}
            for alias in spelt - {name}:
                aliases[alias].append(place)
        return aliases

    def matches(self, others: "Samples") -> list[list[int]]:
        """For each of `others`, the places of those here that it can mean.

        Families count only where a name is repeated, since programs fill them in differently.
        """
        others = Samples(
            _restore(others.names, self.names),
            others.families and _restore(others.families, self.families or ()),
        )
        places, times, found = defaultdict(list), Counter(others.names), []
        for place, name in enumerate(self.names):
            places[name].append(place)
        for other, name in enumerate(others.names):
            same = places.get(name, [])
            if others.families:
                family = others.families[other]
                same = same or places.get(f"{family}_{name}", [])
                if self.families and (len(same) > 1 or times[name] > 1):
                    same = [place for place in same if self.families[place] == family]
            found.append(same)
        # An alias is only for a sample that nothing names outright.
        named = {place for same in found for place in same}
        for other, name in enumerate(others.names if len(named) < len(self.names) else ()):
            needs_family = others.label(other) != name or (others.families and times[name] > 1)
            if not found[other] and not needs_family:
                found[other] = [one for one in self._aliases.get(name, ()) if one not in named]
        return found


def _restore(cells: Sequence[str], names: Sequence[str]) -> list[str]:
    """Replace the cells that dscan wrote in an escaped form by the names that they stand for."""
    originals = original_names(set(cells), names)
    return [originals.get(cell, cell) for cell in cells]


def joined_iids(names: Sequence[str]) -> list[str] | None:
    """The IIDs, if every name is FID_IID as PLINK writes it."""
    iids = []
    for name in names:
        half, (family, _, iid) = name[: len(name) // 2], name.partition("_")
        if name == f"{half}_{half}":
            iid = half
        # A number is one within its family, and two underscores could be cut in two ways.
        elif not iid or (family != "0" and (iid.isdigit() or "_" in iid)):
            return None
        iids.append(iid)
    return iids if len(set(iids)) == len(iids) else None


def sample_order(first: Samples, other: Samples, files: Sequence[object]) -> Ints | None:
    """Where `other` has each of `first`'s samples, or -1. None if the two lists are the same."""
    if list(first.names) == list(other.names) and (
        not (first.families and other.families) or list(first.families) == list(other.families)
    ):
        return None
    links = {(one, two) for one, found in enumerate(other.matches(first)) for two in found}
    links |= {(one, two) for two, found in enumerate(first.matches(other)) for one in found}
    # Person 1 of family A is not person 1 of family B.
    links = {
        (i, j)
        for i, j in links
        if len({first.label(i), other.label(j)} - {first.names[i], other.names[j]}) < 2
    }
    for side, samples in enumerate((first, other)):
        for place, times in Counter(link[side] for link in links).most_common(1):
            if times > 1:
                raise InputError(
                    f"{files[1 - side]} repeats the sample name {quoted(samples.names[place])}, so "
                    f"it cannot be matched with {files[side]}. Give each sample its own name."
                )
    order = np.full(len(first.names), -1)
    for one, two in links:
        order[one] = two
    return None if np.array_equal(order, np.arange(len(other.names))) else order
