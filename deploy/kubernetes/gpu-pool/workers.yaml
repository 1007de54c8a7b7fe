# A pod for each GPU, which may be a whole card or a MIG slice.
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
          # Where slices have names of their own, ask for one such as nvidia.com/mig-3g.40gb.
          resources:
            requests: &size {cpu: "4", memory: 32Gi, nvidia.com/gpu: "1"}
            limits: *size
          # `dask cuda worker` cannot start on a MIG slice, so the preload gives this worker the GPU.
          command: [dask, worker, $(SCHEDULER)]
          args:
            - --preload=dscan.cluster.worker
            - --name=$(DASK_WORKER_NAME)
            - --nthreads=2
            - --memory-limit=$(MEMORY)
            - --host=$(POD_IP)
            - --no-nanny
            - --no-dashboard
            - --worker-class=dscan.cluster.network.WorkerWithoutWeb
            - --death-timeout=300
          env:
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
            - {name: MEMORY, valueFrom: {resourceFieldRef: {resource: limits.memory}}}
            # Dask's monitor of GPUs raises on a MIG slice.
            - {name: DASK_DISTRIBUTED__DIAGNOSTICS__NVML, value: "False"}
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
