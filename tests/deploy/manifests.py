"""The rendered manifests, and their pods as local processes."""

import re
import socket
import subprocess
import sys
from pathlib import Path

import yaml

DEPLOY = Path(__file__).parents[2] / "deploy"
OVERLAYS = ["cpu", "gpu", "s3"]


def render(kubectl, folder):
    return list(yaml.safe_load_all(subprocess.check_output([kubectl, "kustomize", folder])))


def pod_specs(documents):
    """By their part in the cluster."""
    places = {
        "DaskCluster": lambda spec: {"scheduler": spec["scheduler"], "cpu": spec["worker"]},
        "DaskWorkerGroup": lambda spec: {"gpu": spec["worker"]},
        "Job": lambda spec: {"job": spec["template"]},
    }
    return {
        name: holder["spec"]
        for document in documents
        if document["kind"] in places
        for name, holder in places[document["kind"]](document["spec"]).items()
    }


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as free:
        return free.getsockname()[1]


class Kubelet:
    """Does for a pod what Kubernetes and the operator would, with folders and loopback ports."""

    def __init__(self, rig, documents, secrets, volume):
        """`secrets` has, by name, a folder of files or a dict of variables."""
        self._rig, self._pods, self._secrets = rig, pod_specs(documents), secrets
        self._maps = {d["metadata"]["name"]: d["data"] for d in documents if "data" in d}
        self._claims = {
            d["metadata"]["name"]: volume for d in documents if d["kind"] == "PersistentVolumeClaim"
        }
        (cluster,) = (d for d in documents if d["kind"] == "DaskCluster")
        self.ports = {
            str(p["port"]): free_port() for p in cluster["spec"]["scheduler"]["service"]["ports"]
        }
        self._hosts = f"{cluster['metadata']['name']}-scheduler", "0.0.0.0"
        self._started = 0

    def start(self, name, more_env=None):
        pod, self._started = self._pods[name], self._started + 1
        (container,) = pod["containers"]
        volumes = {volume["name"]: volume for volume in pod["volumes"]}
        mounts = {
            m["mountPath"]: self._folder(volumes[m["name"]]) for m in container["volumeMounts"]
        }

        def local(text):
            text = re.sub("|".join(map(re.escape, self._hosts)), "127.0.0.1", text)
            text = re.sub(r"(?<=[:=])878[67]\b", lambda port: str(self.ports[port[0]]), text)
            return re.sub(
                rf"(?<![\w/.])({'|'.join(mounts)})(?=/)", lambda m: str(mounts[m[0]]), text
            )

        for mount in container["volumeMounts"]:
            if source := volumes[mount["name"]].get("configMap"):
                for file, text in self._maps[source["name"]].items():
                    (mounts[mount["mountPath"]] / file).write_text(local(text))
        env = self._environment(container)
        if name in ("cpu", "gpu"):
            env |= {"DASK_WORKER_NAME": f"{name}-{self._started}"}
            env |= {"DASK_SCHEDULER_ADDRESS": "tcp://dscan-scheduler:8786"}
        program, *words = (
            local(re.sub(r"\$\((\w+)\)", lambda found: env[found[1]], word))
            for word in container["command"] + container.get("args", [])
        )
        env = {key: local(value) for key, value in env.items()} | (more_env or {})
        return self._rig.start(Path(sys.executable).with_name(program), *words, env=env)

    def _folder(self, volume):
        if "secret" in volume:
            return self._secrets[volume["secret"]["secretName"]]
        if "persistentVolumeClaim" in volume:
            return self._claims[volume["persistentVolumeClaim"]["claimName"]]
        folder = self._rig.folder / f"pod-{self._started}-{volume['name']}"
        folder.mkdir()
        return folder

    def _environment(self, container):
        env = {}
        for source in container["envFrom"]:
            ((kind, reference),) = source.items()
            env |= {"configMapRef": self._maps, "secretRef": self._secrets}[kind][reference["name"]]
        limits = container["resources"]["limits"]
        fields = {
            "status.podIP": "127.0.0.1",
            "limits.cpu": limits["cpu"],
            "limits.memory": str(int(limits["memory"].removesuffix("Gi")) << 30),
        }
        for variable in container.get("env", []):
            if "value" in variable:
                env[variable["name"]] = variable["value"]
            else:
                (reference,) = variable["valueFrom"].values()
                env[variable["name"]] = fields[reference.get("fieldPath") or reference["resource"]]
        return env
