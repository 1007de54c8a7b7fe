"""The headings of tables of variants, and the layouts of the programs that write them.

Each pattern is for a whole heading, as `plain_name` spells it.
"""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from dscan.tables.cells import plain_name

Patterns = Mapping[str, Sequence[str]]
"""The headings for each role of a column. Earlier ones are preferred."""

USUAL: Patterns = {
    "id": ["rsid", "snp", "id", "hmrsid", "(rs|snp|marker|variant)s?(ids?|name|number)?", "name"],
    "contig": ["chr(om(osome)?)?(name|id)?", "contig|scaffold|seq(names?|id)", "hmchrom"],
    "position": [
        "bp",
        "pos(ition)?(bp)?",
        "genpos|bppos(ition)?|basepair(location)?|ps|chrpos|p(hys(ical)?)?pos(ition)?",
        "hmpos",
        r"(bp|pos(ition)?)(b|grch|hg)\d+",
    ],
    "start": ["(chrom|gene|tx|bin)?(start|begin|from)(bp|pos(ition)?)?|bp1"],
    "end": ["(chrom|gene|tx|bin)?(end|stop|to)(bp|pos(ition)?)?|bp2"],
    "cm": [
        "(genetic)?mapcm|cm|centimorgans?",
        "(genetic)?(pos(ition)?|dist(ance)?)cm|gpos(ition)?",
    ],
    "ref": ["ref(erence)?(allele)?"],
    "alt": ["alt(ernate|ernative)?(allele)?"],
    "allele_1": ["a1", "allele1"],
    "effect_allele": ["eff(ect)?allele|ea", "(tested|risk|coded|counted)allele", "a1", "allele1"],
    "other_allele": [
        "(other|non(effect|risk|coded))allele|nea|oa",
        "a2|omitted|a0",
        "ax",
        "allele[02]",
    ],
    "effect": ["beta", "b", "effect(size)?", "logor"],
    "ratio": ["or|oddsratio", "hr|hazardratio"],
    "se": ["se", "standarderror|stderr|logorse|sebeta"],
    "z": ["z(score|stat)?", "tstat"],
    "stat": ["stat"],
    "p": ["p", "pval(ue)?", "pboltlmm", "pboltlmminf", "plinreg", "pwald", "plrt", "pscore"],
    "neglog10_p": ["(neg|m|minus)?log(10)?p(val(ue)?)?|lp|pvaluemlog"],
    "frequency": ["eaf|effectallelefreq(uency)?|a1freq|freq1|af1|frq|freq|af(alt)?"],
    "test": ["test"],
}


class ProgramLayout(NamedTuple):
    """How one program's table differs from the `USUAL`."""

    marks: Sequence[str]
    """The headings by which it is known. All must be there."""
    patterns: Patterns
    effect_allele_in_id: str | None = None


_PAN_UKB = "(meta|metahq|afr|amr|csa|eas|eur|mid)"
LAYOUTS = {
    "SAIGE": ProgramLayout(
        ["allele1", "allele2", "a[cf]allele2|vart?|tstat|markerid"],
        {
            "effect_allele": ["allele2"],
            "other_allele": ["allele1"],
            "frequency": ["afallele2"],
            "z": [],
            "score": ["tstat"],
            "score_variance": ["vart?"],
        },
    ),
    "REGENIE with --no-split": ProgramLayout(
        [r"log10py\d+"], {"effect": [r"betay\d+"], "se": [r"sey\d+"], "neglog10_p": [r"log10py\d+"]}
    ),
    "MTAG": ProgramLayout(
        ["mtagz"], {"effect": ["mtagbeta"], "se": ["mtagse"], "z": ["mtagz"], "p": ["mtagpval"]}
    ),
    "METAL with LOGPVALUE": ProgramLayout(
        ["markername", "direction", "logp"], {"neglog10_p": [], "log10_p": ["logp"]}
    ),
    "GWAMA": ProgramLayout(
        ["referenceallele", "otherallele"], {"effect_allele": ["referenceallele"]}
    ),
    "Pan-UKB": ProgramLayout(
        [f"(beta|neglog10pval){_PAN_UKB}"],
        {
            "effect": [f"beta{_PAN_UKB}"],
            "se": [f"se{_PAN_UKB}"],
            "neglog10_p": [f"neglog10pval{_PAN_UKB}"],
        },
    ),
    "The Neale lab's UK Biobank": ProgramLayout(["variant", "lowconfidencevariant"], {}, "last"),
    "GTEx and tensorQTL": ProgramLayout(
        ["variantid", "slopese"],
        {"effect": ["slope"], "se": ["slopese"], "p": ["pvalnominal"]},
        "last",
    ),
    "GWAS-VCF": ProgramLayout(
        ["qual", "filter", "format"],
        {
            "effect": [".+fmtes"],
            "se": [".+fmtse"],
            "z": [".+fmtez"],
            "neglog10_p": [".+fmtlp"],
            "frequency": [".+fmtaf"],
        },
    ),
}


def has_role(heading: str, role: str, patterns: Patterns = USUAL) -> bool:
    """Tell whether a heading is one of those that a role's column has."""
    return any(re.fullmatch(pattern, plain_name(heading)) for pattern in patterns.get(role, ()))


def layout_of(headings: Sequence[str]) -> ProgramLayout:
    """Return the layout of the program that writes these headings, or else a plain one."""
    plain = [*map(plain_name, headings)]
    for layout in LAYOUTS.values():
        if all(any(re.fullmatch(mark, heading) for heading in plain) for mark in layout.marks):
            return layout
    return ProgramLayout([], {})
