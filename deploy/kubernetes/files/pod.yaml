apiVersion: v1
kind: Pod
metadata:
  name: dscan-files
spec:
  containers:
    - name: files
      image: busybox:1.37.0
      command: [sleep, infinity]
      resources:
        requests: &size {cpu: 500m, memory: 256Mi}
        limits: *size
      securityContext:
        allowPrivilegeEscalation: false
        readOnlyRootFilesystem: true
        capabilities: {drop: [ALL]}
      volumeMounts:
        - {name: data, mountPath: /data}
  automountServiceAccountToken: false
  terminationGracePeriodSeconds: 1
  securityContext:
    runAsNonRoot: true
    runAsUser: 1000
    fsGroup: 1000
    fsGroupChangePolicy: OnRootMismatch
    seccompProfile: {type: RuntimeDefault}
  volumes:
    - {name: data, persistentVolumeClaim: {claimName: dscan-data}}
