# CPU and GPU workers, with the data on a shared volume.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: dscan
resources: [../base]
components: [../gpu-pool]
images:
  - {name: dscan-cpu, newName: REGISTRY/dscan, newTag: cpu}
  - {name: dscan-cuda, newName: REGISTRY/dscan, newTag: cuda}
configMapGenerator:
  - {name: dscan-job, files: [job.toml]}
