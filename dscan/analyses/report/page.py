"""What the page says."""

import base64
import hashlib
import io
import shlex
from dataclasses import asdict, replace
from importlib.resources import files
from pathlib import Path
from typing import Any

from jinja2 import Environment

from dscan.analyses import COMMANDS
from dscan.analyses.epistasis.choosing import best_hits
from dscan.fs.output_files import OutputFiles
from dscan.fs.targets import InputPaths
from dscan.messages.display import counted, p_value, printable
from dscan.messages.errors import InputError
from dscan.options import CovariateOptions, as_list, declared_in, flag_of
from dscan.plots.figure import styled
from dscan.results.result import Result
from dscan.results.summary import Info
from dscan.tables.in_memory import UNSAVED
from dscan.tables.reading import IN_ORDER

_MOST_ROWS = 500
_LABELS = [f"{name}_{side}" for side in "ab" for name in ("id", "chrom", "pos")]
_FIGURES = {
    "ld": ("r2", "r", "dprime", "n", "freq_a", "freq_b"),
    "epistasis": (
        "p",
        "statistic",
        "df",
        "p_fwer",
        "p_interaction",
        "beta",
        "se",
        "rule",
        "freq_a",
        "freq_b",
    ),
    "refine": (
        "lrt_p",
        "is_significant",
        "odds_ratio",
        "odds_ratio_low",
        "odds_ratio_high",
        "effect",
        "effect_low",
        "effect_high",
        "n_used",
    ),
}
_PICTURES: dict[str, dict[str, Any]] = {
    "The hits along the genome": {},
    "A QQ plot": {"kind": "qq"},
    "The best pair's genotypes": {"rank": 1},
}
_CHI8 = (
    'Al-jouie et al. (2015), "Chi8: a GPU program for detecting significant interacting SNPs with '
    'the Chi-square 8-df test"'
)
_QUICKLD = "the quickLD paper of Theodoris et al. (2021)"


def write_report(result: Result, path: Path, overwrite: bool) -> None:
    if path.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"The report is a web page. End the name of {path} in .html.")
    output = OutputFiles(
        [path], InputPaths(result.input_paths()), f"report {result.path}", overwrite
    )
    output.check()
    info, (title, facts), own = result.info(), result.facts(), files(__package__)
    is_refined, is_ld = info["scan"] == "refine", info["scan"] == "ld"
    hits = best_hits(replace(result.rows(), flag="is_lead" if is_refined else None), _MOST_ROWS)
    columns = [*_LABELS, *(name for name in _FIGURES[info["scan"]] if hits and name in hits[0])]
    pictures, notes = [], []
    for name, options in {"A heatmap of LD": {}}.items() if is_ld else _PICTURES.items():
        try:
            figure = result.plot(**options)
        except InputError as error:
            notes.append(f"{name} is left out. {error}")
            continue
        with styled():
            figure.savefig(image := io.BytesIO(), format="png", dpi=200)
        pictures.append(
            (name, round(100 * figure.get_figwidth()), base64.b64encode(image.getvalue()).decode())
        )
    script = (own / "sorting.js").read_text("utf-8")
    kind = "lead" if is_refined else "pair"
    environment = Environment(
        autoescape=True, finalize=lambda value: printable(value) if type(value) is str else value
    )
    page = environment.from_string((own / "page.html").read_text("utf-8")).render(
        title=title,
        facts=facts,
        pictures=pictures,
        notes=notes,
        heading="Leads" if is_refined else "Best pairs",
        about=f"The best {counted(len(hits), kind)}. Click a heading to sort by it."
        if hits
        else "There are none.",
        columns=columns,
        rows=[[_cell(hit, name) for name in columns] for hit in hits],
        commands=_commands(info),
        versions=", ".join(f"{name} {version}" for name, version in info["versions"].items()),
        source=f"dscan follows {_QUICKLD if is_ld else _CHI8}. Its manual defines each figure.",
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )
    with output.drafting() as scratch:
        (scratch / path.name).write_text(page, "utf-8")


def _cell(hit: Info, name: str) -> tuple[str, float | None]:
    """Its text, and the number by which it is sorted."""
    value = hit[name]
    if isinstance(value, str | bool):
        return str(value), None
    if name in ("p", "lrt_p") and (strength := hit[name.removesuffix("p") + "neglog10_p"]) >= 0:
        return p_value(value, strength), -strength
    return f"{value:,}" if isinstance(value, int) else f"{value:.3g}", value


def _commands(info: Info) -> str:
    given, is_refined = info["options"], info["scan"] == "refine"
    paths = [info["input"]["path"], *info["input"].get("joined_paths", [])]
    steps = [(info["scan"], paths, info["path"], given)]
    if is_refined:
        scan = info.get("scan_options") or given | dict.fromkeys(asdict(CovariateOptions()))
        steps = [
            ("epistasis", paths, info["refined_from"], scan),
            ("refine", [info["refined_from"]], info["path"], given | {"pheno": None}),
        ]
    lines = []
    for kind, inputs, output, values in steps:
        options, words = COMMANDS[kind].options, ["dscan", kind, *inputs, "-o", output]
        usual = asdict(options())
        for one in declared_in(options):
            if (value := values.get(one.name)) != usual[one.name] or (
                one.name == "ld_width_kb" and values["ld_width"] != usual["ld_width"]
            ):
                for own in as_list(value) if value is not False else ():
                    words += [flag_of(one.name)] if own is True else [f"{flag_of(one.name)}={own}"]
        words += [
            flag_of(f"{name}_in_order")
            for name in ("pheno", "covar")
            if hasattr(options, name) and str(values.get(name)).endswith(IN_ORDER)
        ]
        if (
            kind == "epistasis"
            and values["ld_width"] == usual["ld_width"]
            and not values.get("ld_width_kb")
        ):
            words.append(f"--ld-width={values['ld_width']}")
        lines.append(shlex.join(map(_lasting, words)))
    if any("SAVED/" in line for line in lines):
        lines.insert(0, "# What is under SAVED/ was given in Python, and had no path of its own.")
    return "\n".join(lines)


def _lasting(word: str) -> str:
    flag, path = word.split("=", 1) if word.startswith("--") and "=" in word else ("", word)
    if UNSAVED not in path:
        return word
    return f"{flag}{'=' * bool(flag)}SAVED/{Path(path).name.removesuffix(IN_ORDER)}"
