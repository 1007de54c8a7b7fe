"""Filling in the report's page, and writing it."""

import base64
import hashlib
from dataclasses import replace
from importlib.resources import files
from pathlib import Path
from typing import Any, NamedTuple

from jinja2 import Environment

from dscan.analyses.epistasis.choosing import best_hits
from dscan.analyses.pair_result import PairResult
from dscan.figures.drawing.style import png_of
from dscan.figures.report.commands import commands_to_repeat
from dscan.fs.output_files import OutputFiles
from dscan.fs.targets import InputPaths
from dscan.messages.display import counted, p_value, printable
from dscan.messages.errors import InputError
from dscan.results.records import Hit
from dscan.results.result import Result

_MOST_ROWS = 500
_LABEL_COLUMNS = [f"{name}_{side}" for side in "ab" for name in ("id", "chrom", "pos")]
_CHI8 = (
    'Al-jouie et al. (2015), "Chi8: a GPU program for detecting significant interacting SNPs with '
    'the Chi-square 8-df test"'
)
_QUICKLD = "the quickLD paper of Theodoris et al. (2021)"
_EPISTASIS_PICTURES: dict[str, dict[str, Any]] = {
    "The hits along the genome": {},
    "A QQ plot": {"kind": "qq"},
    "The best pair's genotypes": {"rank": 1},
}


class _ReportContents(NamedTuple):
    """What the report of one kind of result holds."""

    columns: str
    """Those of the table, separated by spaces. Any that the result lacks are left out."""
    pictures: dict[str, dict[str, Any]]
    """The options of `plot`, by the picture's name."""
    paper: str


_CONTENTS = {
    "ld": _ReportContents("r2 p r dprime n freq_a freq_b", {"A heatmap of LD": {}}, _QUICKLD),
    "epistasis": _ReportContents(
        "p statistic df p_fwer p_interaction beta se rule freq_a freq_b", _EPISTASIS_PICTURES, _CHI8
    ),
    "refine": _ReportContents(
        "lrt_p p_given_ancestry is_significant odds_ratio odds_ratio_low odds_ratio_high effect "
        "effect_low effect_high n_used",
        _EPISTASIS_PICTURES,
        _CHI8,
    ),
}


def write_report(result: Result, path: Path, overwrite: bool) -> None:
    """Write a result's report, as one web page that needs no other file."""
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"The report is a web page. End the name of {path} in .html.")
    inputs = InputPaths(result.input_paths())
    output = OutputFiles([path], inputs, f"report {result.path}", overwrite)
    output.check()
    page = _render_page(result)
    with output.drafting() as scratch:
        (scratch / path.name).write_text(page, "utf-8")


def _render_page(result: Result) -> str:
    """Return the HTML of a result's report."""
    info = result.info_record()
    title, facts = result.facts()
    contents = _CONTENTS[info.scan]
    lead_column = result.lead_column if isinstance(result, PairResult) else None
    hits = best_hits(replace(result.shown_rows(), flag=lead_column), _MOST_ROWS)
    columns = list(_LABEL_COLUMNS)
    about = "There are none."
    if hits:
        columns += [name for name in contents.columns.split() if name in hits[0]]
        best = counted(len(hits), "lead" if lead_column else "pair")
        about = f"The best {best}. Click a heading to sort by it."
    pictures, notes = _draw_pictures(result, contents.pictures)
    folder = files(__package__)
    script = (folder / "sorting.js").read_text("utf-8")
    environment = Environment(
        autoescape=True, finalize=lambda value: printable(value) if type(value) is str else value
    )
    versions = [f"{name} {version}" for name, version in info.provenance.versions.items()]
    return environment.from_string((folder / "page.html").read_text("utf-8")).render(
        title=title,
        facts=facts,
        pictures=pictures,
        notes=notes,
        heading="Leads" if lead_column else "Best pairs",
        about=about,
        columns=columns,
        rows=[[_table_cell(hit, name) for name in columns] for hit in hits],
        commands=commands_to_repeat(info),
        versions=", ".join(versions),
        source=f"dscan follows {contents.paper}. Its manual defines each figure.",
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def _draw_pictures(
    result: Result, wanted: dict[str, dict[str, Any]]
) -> tuple[list[tuple[str, int, str]], list[str]]:
    """Return each picture's name, width in pixels and PNG in base64, and notes on any left out."""
    pictures = []
    notes = []
    for name, options in wanted.items():
        try:
            figure = result.plot(**options)
        except InputError as error:
            notes.append(f"{name} is left out. {error}")
        else:
            png = base64.b64encode(png_of(figure, dpi=200)).decode()
            pictures.append((name, round(100 * figure.get_figwidth()), png))
    return pictures, notes


def _table_cell(hit: Hit, column: str) -> tuple[str, float | None]:
    """Return the text of a hit's cell in the table, and the number to sort it by, if any."""
    value = hit[column]
    if isinstance(value, str | bool):
        return str(value), None
    if column in ("p", "lrt_p"):
        # A p may have underflowed to 0, unlike its logarithm, which only LD lacks.
        neglog10_p = hit.get(column.removesuffix("p") + "neglog10_p", -1)
        if neglog10_p >= 0:
            return p_value(value, neglog10_p), -neglog10_p
    return f"{value:,}" if isinstance(value, int) else f"{value:.3g}", value
