"""From the options and their side files to a study."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from functools import partial, reduce
from pathlib import Path
from typing import Any

import numpy as np

from dscan.arrays import Flags
from dscan.fs import Folder, folder_at
from dscan.genotypes.store.contigs import find_contig
from dscan.genotypes.store.reader import StoreReader
from dscan.messages.display import counted, listing
from dscan.messages.errors import InputError
from dscan.options import Region, ScanOptions, as_list
from dscan.study.regions import region_pairs
from dscan.study.sets import choose_sets
from dscan.study.stores import Stores
from dscan.study.study import Study, merged
from dscan.tables import lists
from dscan.tables.region_pairs import Side, read_region_pairs


def further_inputs(options: ScanOptions) -> list[Folder]:
    """Those that a scan reads beside its INPUT."""
    pairs = read_region_pairs(Path(options.pairs)) if options.pairs else []
    files = [side.file for pair in pairs for side in (pair.a, pair.b) if side.file]
    named: list[object] = [options.input_b] if options.input_b else []
    return list(dict.fromkeys(map(folder_at, named + files)))


class Chooser:
    """Reads the side files. `further` has a store for each of `further_inputs`."""

    def __init__(
        self, first: StoreReader, further: Mapping[Folder, StoreReader], options: ScanOptions
    ) -> None:
        # The same genotypes under two names are one store, in which no pair comes twice.
        readers: dict[str, StoreReader] = {}
        for reader in (first, *further.values()):
            readers.setdefault(reader.fingerprint, reader)
        self.stores, self._options = Stores([*readers.values()]), options
        self._places = {path: [*readers].index(one.fingerprint) for path, one in further.items()}
        self.warnings: list[str] = []
        self.region_pairs: list[dict[str, Any]] | None = None
        self.samples_removed: dict[str, int] = {}

    def study(self) -> Study:
        pairs = self._options.pairs
        if pairs:
            sides = self._from_list(Path(pairs))
            regions = [a for a, _ in sides], [b for _, b in sides]
        else:
            sides = region_pairs(*(regions := self._from_options()))
        samples, (not_in_list, in_exclusions) = self._choose_samples(), self._choose_variants()
        paths = {place: str(path) for path, place in reversed(self._places.items())}
        return Study(
            stores=self.stores,
            further_paths=[paths[place] for place in range(1, len(self.stores.readers))],
            sides=sides,
            regions=regions,
            sets=choose_sets(self.stores, self._options, regions, self.warnings),
            autosomes=self._options.autosomes,
            region_pairs=self.region_pairs,
            samples=samples,
            samples_removed=self.samples_removed,
            not_in_list=not_in_list,
            in_exclusions=in_exclusions,
            warnings=self.warnings,
        )

    @property
    def _place_of_b(self) -> int:
        return self._places[folder_at(self._options.input_b)] if self._options.input_b else 0

    def _rows(self, place: int, region: Region | None) -> range:
        whole = self.stores.span(place)
        if region is None:
            return whole
        found = self.stores.readers[place].find(region)
        return whole[found.start : found.stop]

    def _from_options(self) -> tuple[list[range], list[range]]:
        options = self._options

        def rows(place: int, texts: object) -> list[range]:
            regions: list[Region | None] = [*map(Region.parse, as_list(texts))]
            return merged(self._rows(place, region) for region in regions or [None])

        b = options.region_b if options.input_b else options.region_b or options.region
        return rows(0, options.region), rows(self._place_of_b, b)

    def _from_list(self, path: Path) -> list[tuple[range, range]]:
        sides, self.region_pairs, empty = [], [], []
        pairs = read_region_pairs(path)
        for line, a, b, may_be_title in pairs:
            if may_be_title and line != pairs[-1].line and not any(map(self._is_contig, (a, b))):
                continue
            try:
                found = self._resolve(a, 0), self._resolve(b, self._place_of_b)
            except InputError as error:
                raise InputError(f"{path}, line {line}: {error}") from error
            (rows_a, name_a, place_a), (rows_b, name_b, place_b) = found
            described: dict[str, Any] = {"a": name_a, "b": name_b}
            if len(self.stores.readers) > 1:
                described |= {"input_a": place_a, "input_b": place_b}
            if not rows_a or not rows_b:
                empty.append(str(line))
                described["skipped"], rows_a, rows_b = True, range(0), range(0)
            sides.append((rows_a, rows_b))
            self.region_pairs.append(described)
        if len(empty) == len(sides):
            raise InputError(
                f"No pair of {path} has variants in both its regions. Check that the list and the "
                "genotypes are of one genome build."
            )
        if empty:
            self.warnings.append(
                f"{counted(len(empty), 'region pair')} of {path.name} cannot be scanned, for a "
                f"region without variants: see line {listing(empty, 10)}."
            )
        return sides

    def _is_contig(self, side: Side) -> bool:
        for reader in self.stores.readers:
            with suppress(InputError):
                return find_contig(side.region.contig, reader.contigs) >= 0
        return False

    def _resolve(self, side: Side, place: int) -> tuple[range, str, int]:
        place = self._places[folder_at(side.file)] if side.file else place
        region, contigs = side.region, self.stores.readers[place].contigs
        if side.file and len(contigs) > 1:
            raise InputError(
                f"{side.file} has {len(contigs)} contigs, and quickLD's form names none. Write "
                "each pair as CHR:START-END CHR:START-END."
            )
        if str(region) not in contigs:
            code = 0 if side.file else find_contig(region.contig, contigs)
            region = Region(contigs[code], region.bounds)
        try:
            return self._rows(place, region), str(region), place
        except InputError:
            return range(0), str(region), place

    def _choose_samples(self) -> Flags:
        options, first = self._options, self.stores.first
        chosen = np.ones(first.n_samples, np.bool_)

        listed_samples = partial(lists.listed_samples, samples=first.samples)

        def keep(reason: str, flags: Flags, cause: str) -> None:
            self.samples_removed[reason] = int(np.count_nonzero(chosen & ~flags))
            chosen[:] &= flags
            if not chosen.any():
                raise InputError(
                    f"No sample is left by {cause}. The samples are named "
                    f"{listing(first.samples.names, 3)}: check that it writes them so."
                )

        if len(self.stores.readers) > 1:
            keep("not_in_every_input", self.stores.in_every_store, "the inputs")
        if paths := as_list(options.samples):
            keep("not_in_list", self._listed(paths, listed_samples), listing(paths))
        if (path := options.groups) and options.group:
            groups = lists.named_groups(Path(path), options.group, None, first.samples)
            keep("not_in_group", np.any([*groups.values()], axis=0), f"--group {options.group}")
        if paths := as_list(options.exclude_samples):
            keep("excluded", ~self._listed(paths, listed_samples), listing(paths))
        return chosen

    def _listed(self, paths: list[str], read: Callable[[Path], lists.Listed]) -> Flags:
        """What any of the files names."""
        return reduce(np.logical_or, (self._noted(path, read(Path(path))) for path in paths))

    def _choose_variants(self) -> tuple[Flags | None, Flags | None]:
        stores, options = self.stores, self._options
        wanted, unwanted = (
            self._listed(as_list(paths), stores.listed) if paths else None
            for paths in (options.variants, options.exclude_variants)
        )
        if wanted is not None and not wanted.any():
            ids = stores.first.column("variant_id", slice(3)).tolist()
            raise InputError(
                f"{listing(as_list(options.variants))} names none of the variants, whose IDs are "
                f"like {listing(ids)} and whose contigs are {listing(stores.contigs, 3)}. Write an "
                "ID, a position or a range to a line."
            )
        return None if wanted is None else ~wanted, unwanted

    def _noted(self, path: str, listed: lists.Listed) -> Flags:
        if listed.unmatched and listed.chosen.any():
            names = counted(listed.unmatched, "name")
            self.warnings.append(f"{Path(path).name} has {names} that the genotypes do not.")
        elif listed.unmatched:
            self.warnings.append(f"No name in {Path(path).name} is in the genotypes.")
        return listed.chosen
