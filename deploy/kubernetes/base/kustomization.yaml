# A scheduler, a pool of CPU workers and the Job. An overlay beside this adds the image and job.toml.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [cluster.yaml, job.yaml, network-policy.yaml, ../volume]
configMapGenerator:
  - name: dscan-settings
    envs: [settings.env]
    # The operator does not pass a changed pod spec on to running pods, so the name must stay.
    options: {disableNameSuffixHash: true}
