# CPU and GPU workers, with the data on S3. Without the components line, CPU workers only.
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
patches:
  - patch: |-
      $patch: delete
      apiVersion: v1
      kind: PersistentVolumeClaim
      metadata: {name: dscan-data}
  - target: {group: kubernetes.dask.org}
    patch: |-
      - {op: replace, path: /spec/worker/spec/volumes/0, value: {name: data, emptyDir: {}}}
      - {op: add, path: /spec/worker/spec/containers/0/envFrom/-, value: {secretRef: {name: dscan-s3}}}
  - target: {kind: Job}
    patch: |-
      - {op: replace, path: /spec/template/spec/volumes/0, value: {name: data, emptyDir: {}}}
      - {op: add, path: /spec/template/spec/containers/0/envFrom/-, value: {secretRef: {name: dscan-s3}}}
