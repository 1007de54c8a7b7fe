"""Other users of a machine cannot use the schedulers, workers and nannies that dscan starts."""

import json
import os
import subprocess
import sys

import psutil
import pytest

import dscan
from tests.cluster.ports import assert_only_the_key_opens, listening, with_descendants
from tests.helpers import wait_until
from tests.rig import devices
from tests.studies import make_study

# A scan that tells the test its key, and then waits until its input is closed.
HELD_SCAN = """
import json, sys, dscan
from dscan.cluster import dask_cluster, keys

key = keys.new_key()
dask_cluster.new_key = lambda: key

def hold(progress):
    if progress.stage == "scan" and not sys.stdin.closed:
        print(json.dumps(key), flush=True)
        sys.stdin.read()
        sys.stdin.close()

dscan.ld(sys.argv[1], sys.argv[2], progress=hold, **json.loads(sys.argv[3]))
"""

# A scan that prints each use of a network socket, and whether it has loaded what makes keys.
WATCHED_SCAN = """
import sys, dscan

def watch(event, arguments):
    # urllib3 binds a socket on import, to find out whether there is IPv6.
    if event in ("socket.bind", "socket.connect") and arguments[1] != ("::1", 0):
        print(event, arguments[1])

sys.addaudithook(watch)
dscan.ld(sys.argv[1], sys.argv[2], threads=2)
print("cryptography" in sys.modules)
"""


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    folder = tmp_path_factory.mktemp("study")
    return dscan.import_genotypes(make_study(1).write_bed(folder / "in.bed"), folder / "store").path


def check_held_scan(store, folder, options, ports, env):
    """Check a scan's `ports` and its key while it runs, and return its devices and messages."""
    scratch = folder / "tmp"
    scratch.mkdir()
    with subprocess.Popen(
        [sys.executable, "-c", HELD_SCAN, store, folder / "out", json.dumps(options)],
        stdin=subprocess.PIPE,
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        text=True,
        env=os.environ | env | {"TMPDIR": str(scratch)},
    ) as scan:
        line = scan.stdout.readline()
        assert line, scan.stderr.read()
        key = json.loads(line)
        submitter = psutil.Process(scan.pid)
        wait_until(lambda: len(listening(with_descendants(submitter))) >= ports)
        family = with_descendants(submitter)
        assert_only_the_key_opens(listening(family), key)
        assert len(listening(family)) == ports

        secret = key.splitlines()[1]
        for process in family:
            assert secret not in repr([process.cmdline(), process.environ()])
        modes = {path.stat().st_mode & 0o777 for path in scratch.iterdir()}
        assert modes == ({0o700} if ports else set())
        _, said = scan.communicate()
    assert scan.returncode == 0, said
    assert not list(scratch.iterdir())
    result = dscan.open_result(folder / "out")
    assert result.to_arrow().equals(dscan.ld(store, folder / "alone").to_arrow())
    return devices(result.info()), said


def test_each_port_of_worker_processes_refuses_a_client_without_the_key(store, tmp_path):
    # Whatever Dask's own configuration says.
    env = {"DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION": "False"}
    env |= {"DASK_DISTRIBUTED__COMM__TLS__MAX_VERSION": "1.2"}
    assert check_held_scan(store, tmp_path, {"threads": 2, "workers": 2}, 3, env) == ({"cpu"}, "")


@pytest.mark.cuda
@pytest.mark.parametrize(
    ("machine", "options", "ports"),
    [
        pytest.param({}, {"gpus": "0"}, 0, id="one card"),
        pytest.param({}, {"gpus": "0", "workers": 2}, 4, id="one card and worker processes"),
        pytest.param({"gpus": 2}, {"gpus": "0,1"}, 5, id="dask-cuda workers and their nannies"),
        pytest.param({"gpus": 2, "affinity": 0}, {"gpus": "0,1"}, 3, id="no CPU affinity"),
    ],
)
def test_each_port_of_a_scan_on_gpus_refuses_a_client_without_the_key(
    store, emulator, tmp_path, machine, options, ports
):
    pytest.importorskip("dask_cuda", reason="dask-cuda is not installed; run `make test-cuda`")
    env = emulator.environment(**machine)
    used, _ = check_held_scan(store, tmp_path, options | {"threads": 2}, ports, env)
    assert "workers" in options or used == {"Emulated GPU"}


def test_a_scan_in_one_process_uses_no_network_socket_and_makes_no_key(store, tmp_path):
    command = [sys.executable, "-c", WATCHED_SCAN, store, tmp_path / "out"]
    assert subprocess.check_output(command, text=True) == "False\n"


def test_no_module_is_looked_for_in_a_folder_that_others_can_write(store, tmp_path, monkeypatch):
    shared = tmp_path / "tmp"
    (shared / "dask-scratch-space").mkdir(parents=True)
    monkeypatch.setattr("tempfile.tempdir", str(shared))
    monkeypatch.setattr("sys.path", list(sys.path))
    before = list(sys.path)
    added = set()

    def note_path(_):
        added.update(set(sys.path) - {*before, "mine"})
        # Dask takes its folder off the path only if it is still the first.
        sys.path.insert(0, "mine")

    dscan.ld(store, tmp_path / "out", progress=note_path, threads=2, workers=2)
    assert added
    assert not [entry for entry in added if entry.startswith(str(shared / "dask-scratch-space"))]
    assert set(sys.path) == {*before, "mine"}
