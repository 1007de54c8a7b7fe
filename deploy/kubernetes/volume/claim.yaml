# Every pod sees it at /data. Its storage class must offer ReadWriteMany and hard links, as NFS does.
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: dscan-data
spec:
  accessModes: [ReadWriteMany]
  resources:
    requests: {storage: 200Gi}
