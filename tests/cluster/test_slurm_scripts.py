"""What a user names stays text in a Slurm script, or is refused."""

import shlex
import subprocess
import sys

import pytest

import dscan
from dscan import InputError
from dscan.cluster.slurm import Slurm
from dscan.options.cluster import NetworkOptions, SlurmOptions

SIZE = {"cores": 1, "memory": "1GB"}
JOB = """
[cluster]
interface = "lo"
slurm = [{cores = 1, memory = "1GB"}]

[[scan]]
kind = "ld"
input = "study.bed"
output = "out"
"""
NOT_TEXT = ["\n", "\r", "\x0b", "\x1b", "\x7f", "\x85", "\udcff"]


@pytest.mark.parametrize("character", [*NOT_TEXT, "\\"], ids=ascii)
@pytest.mark.parametrize("name", ["a{}b/job.toml", "folder/a{}b.toml"])
def test_a_job_file_whose_path_slurm_cannot_take_is_refused(tmp_path, monkeypatch, name, character):
    job = tmp_path / name.format(character)
    job.parent.mkdir()
    job.write_text(JOB)
    monkeypatch.chdir(job.parent)
    with pytest.raises(InputError, match="Rename the job file or its folder") as refusal:
        dscan.submit(job.name, dry_run=True)
    assert str(refusal.value).isprintable()
    assert list(job.parent.iterdir()) == [job]


@pytest.mark.parametrize("character", NOT_TEXT, ids=ascii)
def test_no_other_value_can_hold_a_control_character(tmp_path, monkeypatch, character):
    for name in ("queue", "account", "walltime", "interface", "memory"):
        with pytest.raises(InputError, match=name):
            SlurmOptions(**SIZE | {name: f"1{character}2"})
    with pytest.raises(InputError, match="interface"):
        NetworkOptions(interface=f"1{character}2")
    monkeypatch.setattr(sys, "executable", f"/a{character}b/python")
    with pytest.raises(InputError, match="this Python"):
        Slurm((SlurmOptions(**SIZE),), "lo", tmp_path)


def test_each_line_of_a_directive_is_a_directive_and_other_controls_are_refused(tmp_path):
    pool = SlurmOptions(**SIZE, directives=["-C a\n-C b\r-C c"])
    (script,) = Slurm((pool,), "lo", tmp_path).scripts()
    assert "#SBATCH -C a\n#SBATCH -C b\n#SBATCH -C c\n" in script
    for character, cause in (("\0", "NUL character"), ("\x1b", "control character")):
        with pytest.raises(InputError, match=cause):
            SlurmOptions(**SIZE, directives=[f"-C a{character}b"])


def test_paths_with_the_shells_own_characters_stay_text(tmp_path, monkeypatch):
    folder = tmp_path / 'it\'s "$(echo a)" `echo b`; #100%\t\u3000é'
    folder.mkdir()
    python = folder / "python"
    python.write_text('#!/bin/sh\nprintf "%s\\n" "$@"\n')
    python.chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(python))
    pool = SlurmOptions(**SIZE)
    script = Slurm((pool,), "lo", folder).job(pool, "tls://[::1]:1", f"{folder}/key").job_script()

    done = subprocess.run(["bash"], input=script, capture_output=True, text=True, check=True)
    arguments = done.stdout.splitlines()
    assert arguments[:4] == ["-P", "-m", "dscan.cluster.node", "tls://[::1]:1"]
    assert arguments[arguments.index("--key-file") + 1] == f"{folder}/key"
    (output,) = (line for line in script.splitlines() if line.startswith("#SBATCH --output"))
    assert shlex.split(output)[1:] == [f"--output={str(folder).replace('%', '%%')}/%j.log"]
