# Whoever reaches the scheduler or a worker can run code there. TLS is the lock; this is the fence.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: dscan-cluster
spec:
  podSelector:
    matchLabels: {dask.org/cluster-name: dscan}
  policyTypes: [Ingress]
  ingress:
    - from:
        - podSelector:
            matchLabels: {dask.org/cluster-name: dscan}
    - from:
        - podSelector:
            matchLabels: {dscan/client: "true"}
      ports: [{protocol: TCP, port: 8786}]
    - from:
        - namespaceSelector: {}
          podSelector:
            matchLabels: {app.kubernetes.io/name: dask-kubernetes-operator}
      ports: [{protocol: TCP, port: 8787}]
