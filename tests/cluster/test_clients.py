import asyncio
import subprocess
import sys

import psutil
import pytest
from distributed import Client, LocalCluster, default_client

import dscan
from dscan.cluster.dask_cluster import start_scheduler
from dscan.cluster.dask_runner import DaskRunner
from dscan.cluster.keys import new_key
from dscan.cluster.network import Network
from dscan.cluster.work import Limits
from tests.cluster.ports import listening
from tests.helpers import wait_until
from tests.studies import make_study


@pytest.fixture
def vcf(tmp_path):
    return make_study(1, 200).write_vcf(tmp_path / "in.vcf")


def test_a_scan_on_threads_opens_no_port_and_leaves_no_client(tmp_path, vcf):
    process = [psutil.Process()]
    before = listening(process)
    during = []
    dscan.ld(vcf, tmp_path / "out", progress=lambda _: during.append(listening(process)))
    assert during
    assert all(ports == before for ports in during)
    with pytest.raises(ValueError, match="No clients"):
        default_client()


def test_a_users_cluster_of_processes_gives_the_same_rows(tmp_path, vcf, block_size, monkeypatch):
    block_size(16)
    expected = dscan.ld(vcf, tmp_path / "threads").to_arrow()
    with (
        LocalCluster(
            n_workers=2,
            threads_per_worker=1,
            host="127.0.0.1",
            dashboard_address=None,
            scheduler_kwargs={"dashboard_address": "127.0.0.1:0"},
        ) as cluster,
        Client(cluster) as client,
    ):
        # The workers keep their own working folder.
        monkeypatch.chdir(tmp_path)
        for name, options in [("given", {"client": client}), ("active", {})]:
            result = dscan.ld("in.vcf", name, **options)
            assert result.to_arrow().equals(expected)
            assert {worker["name"] for worker in result.info()["workers"]} <= set(client.nthreads())
        assert client.submit(abs, -1).result() == 1


@pytest.mark.parametrize(
    "call",
    [
        "scan()",
        # A notebook's cells run inside an event loop.
        "async def cell(): scan()\nasyncio.run(cell())",
    ],
)
def test_a_script_needs_no_main_guard_prints_nothing_and_skips_pandas_and_distributed(
    tmp_path, vcf, call
):
    (tmp_path / "script.py").write_text(
        "import asyncio, sys, dscan\n"
        "def scan():\n"
        "    hits = dscan.ld('in.vcf', 'out', threads=2).info()['hits']\n"
        "    print(hits > 0, {'pandas', 'dask', 'distributed', 'tornado'} & set(sys.modules))\n"
        + call
    )
    done = subprocess.run(
        [sys.executable, "script.py"], cwd=tmp_path, capture_output=True, text=True
    )
    assert (done.stdout, done.stderr) == ("True set()\n", "")


def test_an_answer_that_is_given_up_on_does_not_spoil_the_client(rig):
    rig.scheduler()
    rig.workers(1, preload=False)
    with Client(rig.address, set_as_default=False) as client:
        # This holds the fetch where Dask shares it with all that come after.
        gate = client._gather_semaphore = asyncio.Semaphore(0)
        transport = DaskRunner(client, Limits()).connect(work=None)
        (worker,) = client.nthreads()
        transport.call(worker, print, abs, -1)
        wait_until(lambda: client._gather_future)
        transport.close()
        client.loop.add_callback(gate.release)
        assert client.submit(abs, -2).result(timeout=60) == 2


def test_a_timeout_that_dask_leaves_unread_is_not_printed(caplog, tmp_path):
    with start_scheduler(Network(str(tmp_path), new_key())) as (client, _):
        loop = client.loop.asyncio_loop
    for error in (TimeoutError("Timeout"), ValueError("real")):
        loop.create_future().set_exception(error)
    assert "real" in caplog.text
    assert "Timeout" not in caplog.text
