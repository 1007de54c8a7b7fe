"""The table of analyses, the stub of public names and the Python functions agree."""

import inspect

import pytest

import dscan
from dscan.analyses import COMMANDS, find_analysis
from dscan.api import analyses
from dscan.cli.commands import app


@pytest.mark.parametrize("kind", COMMANDS)
def test_an_analysis_has_its_function_and_its_line_in_the_stub(kind, monkeypatch):
    name = kind.replace("-", "_")
    assert hasattr(analyses, name), f"Write the function {name} in dscan/api/analyses.py."
    assert name in dscan.__all__, f"Import {name} in dscan/__init__.pyi."
    assert find_analysis(kind).options_class is COMMANDS[kind].options
    monkeypatch.setattr(analyses, "run", lambda kind, *_: kind)
    assert getattr(dscan, name)("input") == kind


@pytest.mark.parametrize("kind", COMMANDS)
def test_python_and_the_command_line_have_the_same_options(kind):
    _input, *keywords = inspect.signature(getattr(dscan, kind.replace("-", "_"))).parameters
    _source, *parameters = app.get_command(None, kind).params
    flags = {parameter.opts[0] for parameter in parameters} - {"--quiet"}
    shared = set(keywords) - {"client", "progress"}
    assert flags == {"--" + keyword.replace("_", "-") for keyword in shared}


def test_every_name_of_the_stub_can_be_imported():
    imported = {}
    exec("from dscan import *", imported)
    assert imported.keys() - {"__builtins__"} == set(dir(dscan)) > {"Store", "__version__"}
    with pytest.raises(AttributeError, match="no attribute 'epistasys'"):
        _ = dscan.epistasys
