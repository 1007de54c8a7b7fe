"""The command lines that would make a result again."""

import shlex
from dataclasses import asdict
from pathlib import Path
from typing import Any

from dscan.analyses import COMMANDS
from dscan.analyses.refine.result import RefinedSummary
from dscan.options import CovariateOptions, as_list, declared_in, flag_of
from dscan.options.kinds import IN_ORDER, UNSAVED
from dscan.results.records import Json, ResultInfo


def commands_to_repeat(info: ResultInfo[Any]) -> str:
    """Return the shell commands that make the result: its scan, and then any `refine`."""
    options = info.provenance.options
    inputs = info.provenance.joined_paths
    study = info.study
    if isinstance(study, RefinedSummary):
        # Format 1 kept no options of the scan apart, but only `refine` took covariates then.
        scan_options = study.scan_options or options | dict.fromkeys(asdict(CovariateOptions()))
        lines = [
            _command_line("epistasis", inputs, study.refined_from, scan_options),
            _command_line("refine", [study.refined_from], info.path, options | {"pheno": None}),
        ]
    else:
        lines = [_command_line(info.scan, inputs, info.path, options)]
    if any("SAVED/" in line for line in lines):
        lines.insert(0, "# What is under SAVED/ was given in Python, and had no path of its own.")
    return "\n".join(lines)


def _command_line(command: str, inputs: list[str], output: str, values: Json) -> str:
    """Return a quoted command line, with each option whose value is not the default."""
    options_class = COMMANDS[command].options
    defaults = asdict(options_class())
    values = options_class.earlier_values | values
    # --ld-width given alone means that there is no --ld-width-kb, so the two depend on each other.
    has_other_width = command == "epistasis" and values["ld_width"] != defaults["ld_width"]
    words = ["dscan", command, *inputs, "-o", output]
    for option in declared_in(options_class):
        value = values.get(option.name)
        if value != defaults[option.name] or (option.name == "ld_width_kb" and has_other_width):
            words += _words_of_option(option.name, value)
    for name in ("pheno", "covar"):
        if name in defaults and str(values.get(name)).endswith(IN_ORDER):
            words.append(flag_of(f"{name}_in_order"))
    if command == "epistasis" and not has_other_width and not values.get("ld_width_kb"):
        words.append(f"--ld-width={values['ld_width']}")
    return shlex.join(map(_without_temporary_path, words))


def _words_of_option(name: str, value: Any) -> list[str]:
    """Spell an option for a command line: once for each of its values, and not at all if unset."""
    if isinstance(value, bool):
        return [flag_of(name)] if value else []
    return [f"{flag_of(name)}={item}" for item in as_list(value)]


def _without_temporary_path(word: str) -> str:
    """Replace the temporary path of a table that was given in Python by one under SAVED/."""
    is_option = word.startswith("--") and "=" in word
    path = word.partition("=")[2] if is_option else word
    if UNSAVED not in path:
        return word
    return f"{word.removesuffix(path)}SAVED/{Path(path).name.removesuffix(IN_ORDER)}"
