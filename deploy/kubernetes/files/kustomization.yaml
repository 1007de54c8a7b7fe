# The volume, and a pod through which to copy files to and from it.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
namespace: dscan
resources: [../volume, pod.yaml]
