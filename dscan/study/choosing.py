"""Making a `Study` from the options and their side files."""

from collections.abc import Callable, Mapping
from functools import partial, reduce
from pathlib import Path
from typing import NamedTuple

import numpy as np

from dscan.arrays import Flags
from dscan.fs import Folder, folder_at
from dscan.genotypes.store.contigs import find_contig
from dscan.genotypes.store.reader import StoreReader
from dscan.messages.display import counted, listing
from dscan.messages.errors import InputError
from dscan.options import Region, ScanOptions, as_list
from dscan.results.records import RegionPairSummary
from dscan.study.regions import region_pairs
from dscan.study.sets import choose_sets
from dscan.study.stores import Stores
from dscan.study.study import Study, merge_ranges
from dscan.tables import lists
from dscan.tables.region_pairs import ListedRegion, read_region_pairs


def further_inputs(options: ScanOptions) -> list[Folder]:
    """List the genotypes that a scan reads beside its INPUT: --input-b, and files in --pairs."""
    pairs = read_region_pairs(options.pairs) if options.pairs else []
    files = [side.file for pair in pairs for side in (pair.a, pair.b) if side.file]
    input_b: list[object] = [options.input_b] if options.input_b else []
    return list(dict.fromkeys(map(folder_at, input_b + files)))


class _LocatedRegion(NamedTuple):
    """A region of a list of pairs, as it was found in a store."""

    rows: range
    name: str
    store_number: int


class Chooser:
    """Reads the side files of a scan, and chooses its samples, regions and variants.

    `further` has a store for each of `further_inputs`.
    """

    def __init__(
        self, first: StoreReader, further: Mapping[Folder, StoreReader], options: ScanOptions
    ) -> None:
        # The same genotypes under two names are one store, in which no pair comes twice.
        readers: dict[str, StoreReader] = {}
        for reader in (first, *further.values()):
            readers.setdefault(reader.fingerprint, reader)
        self.stores = Stores([*readers.values()])
        self._options = options
        self._store_numbers = {
            path: [*readers].index(reader.fingerprint) for path, reader in further.items()
        }
        self.warnings: list[str] = []
        self.region_pairs: list[RegionPairSummary] | None = None
        self.samples_removed: dict[str, int] = {}

    def study(self) -> Study:
        """Read the side files, and return the study that they and the options describe."""
        if self._options.pairs:
            sides = self._read_region_pairs(self._options.pairs)
            regions = [a for a, _ in sides], [b for _, b in sides]
        else:
            regions = self._regions_from_options()
            sides = region_pairs(*regions)
        samples = self._choose_samples()
        not_in_list, in_exclusions = self._read_variant_lists()
        paths = {number: str(path) for path, number in reversed(self._store_numbers.items())}
        return Study(
            stores=self.stores,
            further_paths=[paths[number] for number in range(1, len(self.stores.readers))],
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
    def _store_of_side_b(self) -> int:
        """Return the number of the store that --input-b names, or 0 without that option."""
        input_b = self._options.input_b
        return self._store_numbers[folder_at(input_b)] if input_b else 0

    def _rows_of_region(self, store_number: int, region: Region) -> range:
        """Return the rows of the variants that lie in a region of one store."""
        indexes = self.stores.readers[store_number].find(region)
        return self.stores.span(store_number)[indexes.start : indexes.stop]

    def _regions_from_options(self) -> tuple[list[range], list[range]]:
        """Return the rows that --region and --region-b choose on side a and on side b."""
        options = self._options

        def rows_of_option(store_number: int, texts: object) -> list[range]:
            """Return the rows of the regions that an option lists, or else the whole store's."""
            regions = [*map(Region.parse, as_list(texts))]
            ranges = [self._rows_of_region(store_number, region) for region in regions]
            return merge_ranges(ranges or [self.stores.span(store_number)])

        region_b = options.region_b if options.input_b else options.region_b or options.region
        return rows_of_option(0, options.region), rows_of_option(self._store_of_side_b, region_b)

    def _read_region_pairs(self, path: str) -> list[tuple[range, range]]:
        """Return the rows of each region pair in a list, and describe the pairs for the summary."""
        sides = []
        empty_lines = []
        self.region_pairs = []
        pairs = read_region_pairs(path)
        for pair in pairs:
            may_be_title = pair.may_be_title and pair.line != pairs[-1].line
            if may_be_title and not any(map(self._names_known_contig, (pair.a, pair.b))):
                continue
            try:
                a = self._locate(pair.a, 0)
                b = self._locate(pair.b, self._store_of_side_b)
            except InputError as error:
                raise InputError(f"{path}, line {pair.line}: {error}") from error
            described = RegionPairSummary(a=a.name, b=b.name)
            if len(self.stores.readers) > 1:
                described = described.replace(input_a=a.store_number, input_b=b.store_number)
            if a.rows and b.rows:
                sides.append((a.rows, b.rows))
            else:
                sides.append((range(0), range(0)))
                empty_lines.append(str(pair.line))
                described = described.replace(skipped=True)
            self.region_pairs.append(described)
        if len(empty_lines) == len(sides):
            raise InputError(
                f"No pair of {path} has variants in both its regions. Check that the list and the "
                "genotypes are of one genome build."
            )
        if empty_lines:
            self.warnings.append(
                f"{counted(len(empty_lines), 'region pair')} of {Path(path).name} cannot be "
                f"scanned, for a region without variants: see line {listing(empty_lines, 10)}."
            )
        return sides

    def _names_known_contig(self, side: ListedRegion) -> bool:
        """Tell whether any of the stores has the contig of a listed region."""
        name = side.region.contig
        return any(index.code_of(name) is not None for index in self.stores.contig_indexes)

    def _locate(self, side: ListedRegion, default_store: int) -> _LocatedRegion:
        """Find a listed region in its store. One that holds no variants gets an empty range."""
        store_number = self._store_numbers[folder_at(side.file)] if side.file else default_store
        contigs = self.stores.readers[store_number].contigs
        region = side.region
        if side.file and len(contigs) > 1:
            raise InputError(
                f"{side.file} has {len(contigs)} contigs, and quickLD's form names none. Write "
                "each pair as CHR:START-END CHR:START-END."
            )
        if str(region) not in contigs:
            code = 0 if side.file else find_contig(region.contig, contigs)
            region = Region(contigs[code], region.bounds)
        try:
            rows = self._rows_of_region(store_number, region)
        except InputError:
            rows = range(0)
        return _LocatedRegion(rows, str(region), store_number)

    def _choose_samples(self) -> Flags:
        """Flag the samples that the inputs, lists and groups leave, and count the removed ones."""
        options = self._options
        samples = self.stores.first.samples
        chosen = np.ones(self.stores.n_samples, np.bool_)
        read_list = partial(lists.listed_samples, samples=samples)

        def keep_only(reason: str, flags: Flags, cause: str) -> None:
            """Remove the samples that are not flagged, counting them under `reason`."""
            self.samples_removed[reason] = int(np.count_nonzero(chosen & ~flags))
            chosen[:] &= flags
            if not chosen.any():
                raise InputError(
                    f"No sample is left by {cause}. The samples are named "
                    f"{listing(samples.names, 3)}: check that it writes them so."
                )

        if len(self.stores.readers) > 1:
            keep_only("not_in_every_input", self.stores.in_every_store, "the inputs")
        if paths := as_list(options.samples):
            keep_only("not_in_list", self._read_lists(paths, read_list), listing(paths))
        if options.groups and options.group:
            groups = lists.named_groups(options.groups, options.group, None, samples)
            in_any_group = np.any([*groups.values()], axis=0)
            keep_only("not_in_group", in_any_group, f"--group {options.group}")
        if paths := as_list(options.exclude_samples):
            keep_only("excluded", ~self._read_lists(paths, read_list), listing(paths))
        return chosen

    def _read_variant_lists(self) -> tuple[Flags | None, Flags | None]:
        """Flag the rows that --variants omits, and those in --exclude-variants; None if unset."""
        stores = self.stores
        wanted, excluded = (
            self._read_lists(as_list(paths), stores.listed) if paths else None
            for paths in (self._options.variants, self._options.exclude_variants)
        )
        if wanted is not None and not wanted.any():
            ids = stores.first.column("variant_id", slice(3)).tolist()
            raise InputError(
                f"{listing(as_list(self._options.variants))} names none of the variants, whose IDs "
                f"are like {listing(ids)} and whose contigs are {listing(stores.contigs, 3)}. "
                "Write an ID, a position or a range to a line."
            )
        return None if wanted is None else ~wanted, excluded

    def _read_lists(self, paths: list[str], read: Callable[[str], lists.Listed]) -> Flags:
        """Flag the samples or variants that any of the files names."""
        return reduce(np.logical_or, (self._read_list(path, read) for path in paths))

    def _read_list(self, source: str, read: Callable[[str], lists.Listed]) -> Flags:
        """Flag the samples or variants that a file names, and warn of names that match none."""
        listed = read(source)
        path = Path(source)
        if listed.unmatched and listed.chosen.any():
            names = counted(listed.unmatched, "name")
            self.warnings.append(f"{path.name} has {names} that the genotypes do not.")
        elif listed.unmatched:
            self.warnings.append(f"No name in {path.name} is in the genotypes.")
        return listed.chosen
