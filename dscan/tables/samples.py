"""Matching samples by name: between two genotype files, and between genotypes and a table."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar
from unicodedata import normalize

import numpy as np

from dscan.arrays import Ints
from dscan.messages.display import quoted
from dscan.messages.errors import InputError
from dscan.tables.escaping import original_names, written_spellings

Key = TypeVar("Key", bound=Hashable)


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
    def spellings(self) -> set[str]:
        """Return every text that may mean one of the samples: names, aliases and escaped names."""
        spellings = {*self.names, *written_spellings(self.names)}
        spellings.update(alias for aliases in self._aliases() for alias in aliases)
        return spellings

    def _aliases(self) -> Iterator[set[str]]:
        """Yield each sample's other names: FID_IID as PLINK joins them in a VCF, or the IID."""
        iids = joined_iids(self.names)
        for sample, name in enumerate(self.names):
            aliases = {f"0_{name}", f"{name}_{name}"}
            if iids:
                aliases.add(iids[sample])
            if self.families:
                aliases.add(f"{self.families[sample]}_{name}")
            if not name.isascii():
                # macOS stores an accent apart from its letter.
                aliases |= {normalize("NFC", name), normalize("NFD", name)}
            aliases.discard(name)
            yield aliases

    def matches(self, others: "Samples") -> list[Sequence[int]]:
        """List, for each of `others`, the numbers of the samples here that it can mean.

        Families count only where a name is repeated, since programs fill them in differently.
        """
        others = Samples(
            _unescape(others.names, self.names),
            others.families and _unescape(others.families, self.families or ()),
        )
        repeated = {name for name, times in Counter(others.names).items() if times > 1}
        matches = self._match_by_name(others, repeated)
        self._match_rest_by_alias(others, repeated, matches)
        return matches

    def _match_by_name(self, others: "Samples", repeated: set[str]) -> list[Sequence[int]]:
        """Match `others` by IID or FID_IID, and by family too where the IID is not unique."""
        by_name = _group_offsets(self.names)
        if not others.families:
            return [by_name.get(name, ()) for name in others.names]
        by_family_and_name = None
        matches: list[Sequence[int]] = []
        for family, name in zip(others.families, others.names, strict=True):
            name_here = name if name in by_name else f"{family}_{name}"
            samples = by_name.get(name_here, ())
            if self.families and (len(samples) > 1 or name in repeated):
                if by_family_and_name is None:
                    by_family_and_name = _group_offsets(zip(self.families, self.names, strict=True))
                samples = by_family_and_name.get((family, name_here), ())
            matches.append(samples)
        return matches

    def _match_rest_by_alias(
        self, others: "Samples", repeated: set[str], matches: list[Sequence[int]]
    ) -> None:
        """Fill in empty `matches` by alias, using only samples that nothing names outright."""
        unmatched = [
            other
            for other, name in enumerate(others.names)
            if not matches[other]
            and others.label(other) == name
            and not (others.families and name in repeated)
        ]
        if not unmatched:
            return
        named = {sample for samples in matches for sample in samples}
        by_alias: dict[str, list[int]] = {others.names[other]: [] for other in unmatched}
        for sample, aliases in enumerate(self._aliases()):
            if sample not in named:
                for alias in by_alias.keys() & aliases:
                    by_alias[alias].append(sample)
        for other in unmatched:
            matches[other] = by_alias[others.names[other]]


def _group_offsets(keys: Iterable[Key]) -> dict[Key, list[int]]:
    """Map each distinct key to the offsets at which it occurs."""
    offsets = defaultdict(list)
    for offset, key in enumerate(keys):
        offsets[key].append(offset)
    return offsets


def _unescape(cells: Sequence[str], names: Sequence[str]) -> Sequence[str]:
    """Replace the cells that dscan wrote in an escaped form by the names that they stand for."""
    originals = original_names(set(cells), names)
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
    links = {(i, j) for i, matched in enumerate(other.matches(first)) for j in matched}
    links |= {(i, j) for j, matched in enumerate(first.matches(other)) for i in matched}
    # Person 1 of family A is not person 1 of family B.
    links = {
        (i, j)
        for i, j in links
        if len({first.label(i), other.label(j)} - {first.names[i], other.names[j]}) < 2
    }
    for side, samples in enumerate((first, other)):
        for sample, times in Counter(link[side] for link in links).most_common(1):
            if times > 1:
                raise InputError(
                    f"{files[1 - side]} repeats the sample name {quoted(samples.names[sample])}, "
                    f"so it cannot be matched with {files[side]}. Give each sample its own name."
                )
    order = np.full(len(first.names), -1)
    for i, j in links:
        order[i] = j
    return None if np.array_equal(order, np.arange(len(other.names))) else order
