# A pod for each GPU.
apiVersion: kubernetes.dask.org/v1
kind: DaskWorkerGroup
metadata:
  name: dscan-gpu
spec:
  cluster: dscan
  worker:
    replicas: 2
    spec:
      tolerations:
        - {key: nvidia.com/gpu, operator: Exists, effect: NoSchedule}
      containers:
        - name: worker
          image: dscan-cuda
          imagePullPolicy: Always
          # Two threads take turns to feed the card, and the other cores load blocks ahead of them.
          resources:
            requests: &size {cpu: "4", memory: 32Gi, nvidia.com/gpu: "1"}
            limits: *size
          command: [dask, cuda, worker, $(SCHEDULER)]
          args:
            - --name=$(DASK_WORKER_NAME)
            - --nthreads=2
            - --memory-limit=$(MEMORY)
            - --host=$(POD_IP)
            - --no-dashboard
            - --dashboard-address=127.0.0.1:0
            - --death-timeout=300
          env:
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
            - {name: MEMORY, valueFrom: {resourceFieldRef: {resource: limits.memory}}}
            # Or malloc hands back every large array, and blocks load slowly.
            - {name: MALLOC_TRIM_THRESHOLD_, value: "268435456"}
          envFrom:
            - configMapRef: {name: dscan-settings}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: data, mountPath: /data}
            - {name: tls, mountPath: /tls, readOnly: true}
            - {name: tmp, mountPath: /tmp}
      automountServiceAccountToken: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 1000
        fsGroup: 1000
        fsGroupChangePolicy: OnRootMismatch
        seccompProfile: {type: RuntimeDefault}
      volumes:
        - {name: data, persistentVolumeClaim: {claimName: dscan-data}}
        - {name: tls, secret: {secretName: dscan-tls, defaultMode: 0440}}
        - {name: tmp, emptyDir: {}}
