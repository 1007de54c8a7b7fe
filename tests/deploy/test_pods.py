"""The manifests' commands, environment and job files, as local processes."""

import os
import shutil
import urllib.error
import urllib.request

import psutil
import pytest

import dscan
from tests.cluster.ports import assert_only_the_key_opens, listening
from tests.deploy.manifests import DEPLOY, Kubelet
from tests.fs.conftest import endpoint, s3  # noqa: F401
from tests.helpers import run, wait_until
from tests.rig import pairs_done

pytestmark = pytest.mark.deploy


def status_of(port, path):
    try:
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"http://127.0.0.1:{port}{path}") as answer:
            return answer.status
    except urllib.error.HTTPError as error:
        return error.code
    except OSError:
        return None


def tls_flags(keys, authority):
    return {
        "tls_ca_file": authority / "ca.crt",
        "tls_cert": keys / "tls.crt",
        "tls_key": keys / "tls.key",
    }


def test_the_job_continues_when_its_pod_is_replaced(
    rig, rendered, make_keys, cohort, paced, tmp_path
):
    keys, volume = make_keys(), tmp_path / "volume"
    shutil.copytree(cohort.store, volume / "study.zarr")
    kubelet = Kubelet(rig, rendered("cpu"), {"dscan-tls": keys}, volume)
    # Pods start in any order.
    job, *servers = (kubelet.start(pod, paced) for pod in ["job", "cpu", "scheduler", "cpu"])
    wait_until(lambda: pairs_done(volume / "results/epistasis") or job.poll() is not None)
    job.kill()
    assert not dscan.open_result(volume / "results/epistasis").complete, job.log.read_text()
    assert "Continuing" in rig.finish(kubelet.start("job"))
    workers = cohort.assert_scanned(DEPLOY / "kubernetes/cpu/job.toml", volume / "results")
    assert {(worker["name"][:6], worker["threads"]) for worker in workers} == {("tls://", 8)}
    assert "Memory:                  16.00 GiB" in servers[0].log.read_text()
    # The workers have no web server, and the scheduler has the operator's.
    assert [len(listening([psutil.Process(server.pid)])) for server in servers] == [1, 2, 1]

    web = kubelet.ports["8787"]
    assert [status_of(web, path) for path in ("/health", "/json/identity.json")] == [200, 404]
    scan = ["ld", cohort.store, "-o", tmp_path / "out"]
    scan += ["--scheduler", f"tls://127.0.0.1:{kubelet.ports['8786']}"]
    for name, file in tls_flags(make_keys(), keys).items():
        scan += [f"--{name.replace('_', '-')}", file]
    stranger = run(*scan, env={"DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "1s"})
    assert (stranger.returncode, "Cannot reach" in stranger.stderr) == (1, True)

    shutil.rmtree(volume / "study.zarr")
    rig.finish(kubelet.start("job"), status=2)


def test_on_s3_and_from_a_notebook(rig, rendered, make_keys, small_cohort, s3, monkeypatch):  # noqa: F811
    s3.mkdir("cohort")
    s3.put(str(small_cohort.store), "cohort/study.zarr", recursive=True)
    names = ["AWS_ENDPOINT_URL", "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY"]
    secrets = {"dscan-tls": make_keys(), "dscan-s3": {name: os.environ[name] for name in names}}
    kubelet = Kubelet(rig, rendered("s3"), secrets, None)
    with monkeypatch.context() as patch:
        # The pods must get these from the Secret. The endpoint stays, so that no mistake here can
        # send them elsewhere.
        for name in names[1:]:
            patch.delenv(name)
        job, *_ = map(kubelet.start, ["job", "scheduler", "cpu"])
    rig.finish(job)
    small_cohort.assert_scanned(DEPLOY / "kubernetes/s3/job.toml", "s3://cohort/results")
    hits = dscan.epistasis(
        "s3://cohort/study.zarr",
        "s3://cohort/results/boost",
        test="boost",
        scheduler=f"tls://127.0.0.1:{kubelet.ports['8786']}",
        **tls_flags(secrets["dscan-tls"], secrets["dscan-tls"]),
    )
    assert hits.info()["hits"] >= 5


@pytest.mark.cuda
@pytest.mark.parametrize(
    ("machine", "visible"),
    [
        pytest.param({"affinity": 0}, "GPU-00000000-0000", id="a card without CPU affinity"),
        pytest.param({"instances": 1}, "0", id="a MIG slice"),
    ],
)
def test_the_gpu_pool(rig, rendered, make_keys, small_cohort, emulator, tmp_path, machine, visible):
    shutil.copytree(small_cohort.store, tmp_path / "study.zarr")
    keys = make_keys()
    kubelet = Kubelet(rig, rendered("gpu"), {"dscan-tls": keys}, tmp_path)
    kubelet.start("scheduler")
    pod = kubelet.start("gpu", emulator.environment(**machine) | {"CUDA_VISIBLE_DEVICES": visible})
    wait_until(lambda: rig.has_said(pod, "Registered to"))
    rig.finish(kubelet.start("job"))
    workers = small_cohort.assert_scanned(DEPLOY / "kubernetes/gpu/job.toml", tmp_path / "results")
    assert {(w["name"][:6], w["device"][:12]) for w in workers} == {("tls://", "Emulated GPU")}
    assert "Traceback" not in pod.log.read_text()
    ports = listening([psutil.Process(pod.pid)])
    assert len(ports) == 1
    assert_only_the_key_opens(
        ports, (keys / "tls.key").read_text() + (keys / "tls.crt").read_text()
    )
