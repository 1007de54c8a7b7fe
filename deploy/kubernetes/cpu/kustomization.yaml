# CPU workers only, with the data on a shared volume.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: dscan
resources: [../base]
images:
  - {name: dscan-cpu, newName: REGISTRY/dscan, newTag: cpu}
configMapGenerator:
  - {name: dscan-job, files: [job.toml]}
