"""Tables with a variant in each row: HapMap's, PLINK's .traw, BIMBAM, Oxford's .gen and others."""

import re
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from functools import lru_cache
from itertools import count, islice
from pathlib import Path

import numpy as np

from dscan.arrays import Array
from dscan.genotypes.calls import Genotypes, VariantBatch
from dscan.genotypes.formats import dosages, oxford
from dscan.genotypes.formats.alleles import Site
from dscan.genotypes.formats.matrices.calls import NO_POSITION, choose_coding, codes_to_variants
from dscan.genotypes.formats.matrices.cells import CellCoding, encode_probability
from dscan.genotypes.formats.matrices.columns import find_name_columns, note_unused, paired_names
from dscan.genotypes.formats.matrices.finding import table_of
from dscan.genotypes.formats.matrices.parsing import ParsedRows, RowParser
from dscan.genotypes.formats.matrices.table import GenotypeTable
from dscan.genotypes.formats.plink.files import parse_centimorgans, parse_position
from dscan.genotypes.formats.reading import ReadContext, batch_rows
from dscan.tables.cells import as_contig
from dscan.tables.samples import joined_iids


def _batches(
    rows: ParsedRows, samples: int, make_site: Callable[[int, list[str]], Site]
) -> Iterator[tuple[list[Site], Array]]:
    """Yield the sites and the cell codes of a table's parsed rows, in batches."""
    while batch := list(islice(rows, batch_rows(samples))):
        sites = [make_site(number, labels) for number, labels, _ in batch]
        yield sites, np.array([codes for _, _, codes in batch])


@lru_cache
def _parse_allele_list(text: str) -> list[str]:
    """Parse REF and one or more ALTs from a cell such as A/G, A>G, [A/G] or AG."""
    text = text.upper().strip("[]() ")
    listed = [*text] if re.fullmatch("[ACGT]{2,4}", text) else re.split(r"->|[/|,;:>_ ]", text)
    alleles = [allele for allele in dict.fromkeys(listed) if allele not in ("N", "NA", "")]
    return alleles + ["."] * (2 - len(alleles))


@contextmanager
def read(table: GenotypeTable, context: ReadContext) -> Iterator[Genotypes]:
    """Open a table with a variant in each row, and a sample in each column that has no role."""
    paired_names(table, "sample", are_allowed=False)
    columns = {role: table.column(role) for role in ("position", "cm", "ref", "alt", "alleles")}
    columns["contig"] = table.column("contig", "linkage")
    columns["id"] = next(iter(find_name_columns(table, "variant", "name", "sample")), None)
    note_unused(table, [*columns.values()], context)
    offsets = {role: [*table.roles].index(i) for role, i in columns.items() if i is not None}
    default_positions = count(1)

    def make_site(line: int, labels: list[str]) -> Site:
        """Make a site of the labels of a row, with defaults for those that the table lacks."""
        cells = {role: labels[offset] for role, offset in offsets.items()}
        ref, *alts = _parse_allele_list(cells.get("alleles", ""))
        # The same cell twice, such as NA and NA, stands in for unknown alleles.
        if table.layout.format != "bimbam" or cells["ref"] != cells["alt"]:
            ref = cells.get("ref", ref)
            alts = [cells["alt"]] if "alt" in cells else alts
        if "position" in cells:
            position = parse_position(table.path, line, cells["position"], context)
        else:
            position = next(default_positions)
            context.notes[NO_POSITION] += 1
        contig = as_contig(cells.get("contig", context.default_contig))
        cm = parse_centimorgans(cells.get("cm", "0"))
        return Site(contig, position, cells.get("id") or ".", ref, alts, cm=cm)

    names = [table.names[column] for column in table.calls]
    coding = choose_coding(table, context.options)
    rows = RowParser(table, coding).rows(context.lines(table.path))
    genotypes = Genotypes(
        format=table.layout.format,
        samples=[name or str(number) for number, name in enumerate(names, 1)],
        has_names=any(names),
        variants=codes_to_variants(table, coding, _batches(rows, len(names), make_site), context),
    )
    if table.layout.format == "traw" and (iids := joined_iids(names)):
        families = [name[: -len(iid) - 1] for name, iid in zip(names, iids, strict=True)]
        genotypes = replace(genotypes, samples=iids, families=families)
    if len(table.above) == 1:
        trait = table.above[0]
        values = [*map(trait.cell, table.calls)]
        genotypes = replace(genotypes, phenotypes=values, phenotype_column=trait.cell(0) + "'s row")
    yield genotypes


@contextmanager
def read_gen(files: list[Path], context: ReadContext) -> Iterator[Genotypes]:
    """Open an Oxford .gen with its .sample, and call genotypes from its probabilities."""
    path, sample_file = files
    sample_sheet = oxford.read_samples(sample_file, "gen", context)
    samples = len(sample_sheet.samples)
    table = table_of(path, "gen")
    # Some programs write the chromosome in a column of its own before the two IDs.
    labels = 6 if len(table.names) == 6 + 3 * samples else 5
    words = f"the {samples:,} samples of {sample_file.name} need"
    table = replace(table, names=[""] * (labels + 3 * samples), width_words=words)
    table = table.with_roles(dict.fromkeys(range(labels), "site"))
    advice = "Write three probabilities from 0 to 1 for each sample."
    rows = RowParser(table, CellCoding(encode_probability, advice, np.float32)).rows(
        context.lines(path)
    )
    contig_of = oxford.make_contig_finder(path, labels, context)

    def make_site(line: int, labels: list[str]) -> Site:
        """Make a site of the labels of a .gen row."""
        *_, name, position, first, second = labels
        site = Site(
            contig_of(labels), parse_position(path, line, position, context), name, first, [second]
        )
        return oxford.choose_ref(site, context)

    def decode(batch: tuple[list[Site], Array]) -> VariantBatch:
        """Call the genotypes of some rows' probabilities, and convert them to variants."""
        sites, probabilities = batch
        probabilities = probabilities.reshape(len(sites), samples, 3)
        called = dosages.from_probabilities(
            probabilities, 1, np.zeros(probabilities.shape[:2], np.bool_), context.options
        )
        return oxford.as_variants(path, sites, called, False, context)

    yield replace(sample_sheet, variants=map(decode, _batches(rows, 4 * samples, make_site)))
