"""A real API server, with the operator's CRDs, judges the manifests."""

import json
import re
import secrets
import shlex
import subprocess

import pytest
import yaml

from tests.deploy.manifests import DEPLOY, OVERLAYS, free_port, pod_specs
from tests.helpers import wait_until
from tests.rig import Rig

pytestmark = pytest.mark.deploy


@pytest.fixture(scope="module")
def kubectl(program, make_keys, tmp_path_factory):
    crds = [f"--filename={file}" for file in DEPLOY.parent.glob("build/operator/**/crds/*.yaml")]
    if not crds:
        pytest.skip("the operator's CRDs are not here; run `make test-deploy`")
    keys, token = make_keys(), secrets.token_hex()
    etcd, peer, port = (
        f"http://127.0.0.1:{free_port()}",
        f"http://127.0.0.1:{free_port()}",
        free_port(),
    )
    with Rig(tmp_path_factory.mktemp("api") / "rig") as rig:
        (rig.folder / "tokens").write_text(f"{token},tester,1,system:masters\n")
        (rig.folder / "config").touch()
        rig.start(
            *(program("etcd"), "--listen-client-urls", etcd, "--advertise-client-urls", etcd),
            *("--listen-peer-urls", peer, "--initial-advertise-peer-urls", peer),
            f"--initial-cluster=default={peer}",
        )
        server = rig.start(
            *(program("kube-apiserver"), f"--etcd-servers={etcd}", f"--secure-port={port}"),
            *("--bind-address=127.0.0.1", "--advertise-address=127.0.0.1", "--cert-dir=certs"),
            *("--endpoint-reconciler-type=none", "--disable-admission-plugins=ServiceAccount"),
            *("--token-auth-file=tokens", "--authorization-mode=RBAC"),
            *("--service-account-issuer=dscan", "--service-cluster-ip-range=10.0.0.0/24"),
            f"--service-account-key-file={keys}/tls.crt",
            f"--service-account-signing-key-file={keys}/tls.key",
        )

        def run(*arguments, document=None, check=True, cwd=DEPLOY.parent):
            command = [program("kubectl"), f"--server=https://127.0.0.1:{port}", f"--token={token}"]
            command += [f"--certificate-authority={rig.folder}/certs/apiserver.crt"]
            command += [f"--kubeconfig={rig.folder}/config", f"--cache-dir={rig.folder}/cache"]
            given = document and json.dumps(document)
            done = subprocess.run(
                [*command, *arguments], input=given, capture_output=True, text=True, cwd=cwd
            )
            assert not (check and done.returncode), done.stderr
            return done

        def is_ready():
            assert server.poll() is None, server.log.read_text()
            return not run("get", "--raw=/readyz", check=False).returncode

        wait_until(is_ready)
        run("apply", "--server-side", *crds)
        wait_until(lambda: not run("get", "daskcluster,daskworkergroup", check=False).returncode)
        run("create", "namespace", "strict")
        run("label", "namespace", "strict", "pod-security.kubernetes.io/enforce=restricted")
        yield run


def judge(kubectl, document):
    """What the server has against a document, warnings included."""
    document = document | {"metadata": {"name": "trial"} | document.get("metadata", {})}
    document["metadata"]["namespace"] = "strict"
    strictly = "--dry-run=server", "--validate=strict", "--warnings-as-errors"
    done = kubectl("create", *strictly, "--filename=-", document=document, check=False)
    return done.stderr or done.returncode


def as_pod(spec):
    return {"apiVersion": "v1", "kind": "Pod", "spec": spec}


@pytest.mark.parametrize("overlay", OVERLAYS)
def test_the_server_accepts_them_and_what_the_operator_makes_of_them(kubectl, rendered, overlay):
    documents = rendered(overlay)
    (cluster,) = (document for document in documents if document["kind"] == "DaskCluster")
    service = {
        "apiVersion": "v1",
        "kind": "Service",
        "spec": cluster["spec"]["scheduler"]["service"],
    }
    pods = pod_specs(documents)
    assert len(pods) == 3 + (overlay != "cpu")
    for document in [*documents, *rendered("files"), service, *map(as_pod, pods.values())]:
        assert not judge(kubectl, document)


def test_the_server_refuses_a_misspelt_field_and_a_missing_volume(kubectl, rendered):
    documents = json.loads(json.dumps(rendered("gpu")).replace('"replicas"', '"replica"'))
    (group,) = (document for document in documents if document["kind"] == "DaskWorkerGroup")
    assert "unknown field" in judge(kubectl, group)
    assert "Not found" in judge(kubectl, as_pod(pod_specs(documents)["gpu"] | {"volumes": []}))


def test_the_manuals_commands_create_all_that_the_pods_refer_to(kubectl, tmp_path):
    (tmp_path / "deploy").symlink_to(DEPLOY)
    manual = (DEPLOY.parent / "docs/deployment.md").read_text()
    # No pod runs here, to wait for, copy to or read the log of.
    lines = re.findall(r"^ +((?:kubectl|deploy/)(?!.* (?:logs|wait|cp) ).*)", manual, re.MULTILINE)
    for program, *words in map(shlex.split, lines):
        if program == "kubectl":
            kubectl(*words, cwd=tmp_path)
        else:
            subprocess.run([program, *words], check=True, cwd=tmp_path)
    made = yaml.safe_load(
        kubectl(
            "-n", "dscan", "get", "secret,configmap,pvc,job,daskcluster,daskworkergroup", "-o=yaml"
        ).stdout
    )["items"]
    names = {item["metadata"]["name"] for item in made}
    wanted = re.findall(r'"(dscan-[\w-]+)"', json.dumps(pod_specs(made)))
    assert len(set(wanted)) == 4
    assert set(wanted) <= names
    kubectl("-n", "dscan", "scale", "daskworkergroup", "dscan-gpu", "--replicas=20")
    for kind in ("job", "daskcluster"):
        kubectl("-n", "dscan", "delete", kind, "dscan")
    assert "dscan-data" in kubectl("-n", "dscan", "get", "pvc").stdout


@pytest.mark.parametrize("overlay", OVERLAYS)
def test_nothing_is_exposed_and_every_pod_has_its_image_and_its_size(rendered, overlay):
    documents = rendered(overlay)
    assert not re.search("NodePort|LoadBalancer|hostPort|hostNetwork", json.dumps(documents))
    assert {"NetworkPolicy"} == {d["kind"] for d in documents if "networking" in d["apiVersion"]}
    for name, pod in pod_specs(documents).items():
        (container,) = pod["containers"]
        assert container["image"] == f"REGISTRY/dscan:{'cuda' if name == 'gpu' else 'cpu'}"
        assert container["resources"]["requests"] == container["resources"]["limits"]
        assert ("tolerations" in pod) == ("nvidia.com/gpu" in container["resources"]["limits"])
