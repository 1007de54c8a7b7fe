"""Patterns that tell a column's role from its heading, and variants' names from samples'."""

import re

from dscan.tables.cells import plain_name

# What the columns that hold no genotypes are.
ROLES = {
    "sample": r"iid|eid|gid|tax(a|on)|(sample|ind(iv(idual)?)?|subject|patient|participant|person"
    r"|donor|isolate|line|accession|strain|genotype|animal)s?(id|name|no|number|code)?",
    "variant": r"rs|(rs|snp|marker|variant|locus)s?(id|name)?",
    "name": r"id|names?",
    "index": r"|unnamed\d+|index|row(names?)?",
    "family": r"fid|fam(ily)?(id)?",
    "phenotype": r"class|pheno(type)?\d*|(case|disease|affection)?status|case(control)?"
    r"|affect(ed|ion)|diagnosis|dx|disease|outcome|trait",
    "person": r"pat|mat|sex|gender|age|pop(ulation)?|group|breed|batch|pc\d+",
    "contig": r"(chr(om(osome)?)?|contig|scaffold)(id|name)?|seq(id|names?)",
    "linkage": r"lg|linkagegroup",
    "position": r"(physical|bp)?pos(ition)?(bp)?|bp",
    "ref": r"ref(allele)?",
    "alt": r"alt(allele)?",
    "alleles": r"alleles?",
    "site": r"cm|strand|m?af|qual|filter|info|(major|minor|ancestral|effect|other)(allele)?"
    r"|allele[012ab]|assembly|center|\w+lsid|qccode",
}
_ROLE = re.compile("|".join(f"(?P<{role}>{pattern})" for role, pattern in ROLES.items()))
OF_SAMPLES = {"sample", "family", "phenotype"}
OF_VARIANTS = {"variant", "contig", "linkage", "position", "ref", "alt", "alleles", "site"}
VARIANT_NAME = re.compile(
    r"(rs|ss|snp|v|var(iant)?|marker|loc(us)?|ax|affx)[-_.]?\d.*|(s|chr)\w+[:_]\d{3,}.*|\w+:\d+.*",
    re.I,
)
SAMPLE_NAME = re.compile(
    r"(s|sample|ind(iv(idual)?)?|id|line|subject|hg|na|acc|case|control|per)[-_.]?\d+", re.I
)


def role_of(heading: str) -> str | None:
    """Return the role that a heading gives its column, such as "sample" or "position", if any."""
    match = _ROLE.fullmatch(plain_name(heading))
    return match and match.lastgroup
