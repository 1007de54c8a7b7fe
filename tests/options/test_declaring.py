"""Options classes are frozen dataclasses, though they are made so only on first use."""

import dataclasses
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import cloudpickle
import pytest

from dscan import InputError
from dscan.analyses import COMMANDS
from dscan.options import LdOptions, ScanOptions, declared_in, number, option


def new_class():
    class PartnerOptions(ScanOptions):
        min_r2: float = option(0.5, number(0, 1), "A partner has at least this r2.")

    return PartnerOptions


def test_a_subclass_needs_no_decorator():
    cls = new_class()
    assert dataclasses.fields(cls)[-1].name == "min_r2"
    options = cls(min_r2=1, region=["1", "2:1,000-2,000"])
    assert (options.min_r2, options.region) == (1.0, ["1", "2:1000-2000"])
    assert {options, dataclasses.replace(options), cls()} == {options, cls()}
    assert options != dataclasses.replace(options, region="1")
    with pytest.raises(dataclasses.FrozenInstanceError):
        options.min_r2 = 0
    with pytest.raises(InputError, match="--min-r2 must be"):
        dataclasses.replace(options, min_r2=2)
    with pytest.raises(TypeError, match="min_r3"):
        cls(min_r3=1)


@pytest.mark.parametrize("kind", COMMANDS)
def test_the_declarations_are_the_fields_of_the_dataclass(kind):
    cls = COMMANDS[kind].options
    assert tuple(cls.declarations.values()) == dataclasses.fields(cls)
    for declared in declared_in(cls):
        assert declared.metadata["help"].endswith(".")


def test_threads_may_use_a_new_class_at_once():
    cls = new_class()
    with ThreadPoolExecutor(8) as pool:
        made = list(pool.map(lambda tenths: cls(min_r2=tenths / 10), range(8)))
    assert [options.min_r2 for options in made] == [tenths / 10 for tenths in range(8)]


def test_options_reach_a_process_that_has_not_used_their_class():
    sent = cloudpickle.dumps([LdOptions(min_r2=0.3), new_class()(min_r2=0.3)])
    code = (
        "import dataclasses, pickle, sys\n"
        "for options in pickle.load(sys.stdin.buffer):\n"
        "    print(dataclasses.replace(options, maf=0.1).min_r2)"
    )
    done = subprocess.run([sys.executable, "-c", code], input=sent, capture_output=True)
    assert done.stdout.split() == [b"0.3", b"0.3"], done.stderr
    assert pickle.loads(sent)[0] == LdOptions(min_r2=0.3)
