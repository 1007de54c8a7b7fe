apiVersion: kubernetes.dask.org/v1
kind: DaskCluster
metadata:
  name: dscan
spec:
  worker:
    replicas: 4
    spec:
      containers:
        - name: worker
          image: dscan-cpu
          imagePullPolicy: Always
          # The worker's threads and memory follow the limits, and requests equal them.
          resources:
            requests: &size {cpu: "8", memory: 16Gi}
            limits: *size
          command: [dask, worker, $(SCHEDULER)]
          args:
            - --name=$(DASK_WORKER_NAME)
            - --nthreads=$(CORES)
            - --memory-limit=$(MEMORY)
            - --host=$(POD_IP)
            - --no-nanny
            - --no-dashboard
            - --worker-class=dscan.cluster.network.WorkerWithoutWeb
            - --death-timeout=300
          env:
            - {name: POD_IP, valueFrom: {fieldRef: {fieldPath: status.podIP}}}
            - {name: CORES, valueFrom: {resourceFieldRef: {resource: limits.cpu}}}
            - {name: MEMORY, valueFrom: {resourceFieldRef: {resource: limits.memory}}}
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
  scheduler:
    service:
      type: ClusterIP
      selector: {dask.org/cluster-name: dscan, dask.org/component: scheduler}
      ports:
        - {name: tcp-comm, protocol: TCP, port: 8786, targetPort: tcp-comm}
        # The operator must get an answer here before it will remove a worker.
        - {name: http-dashboard, protocol: TCP, port: 8787, targetPort: http-dashboard}
    spec:
      containers:
        - name: scheduler
          image: dscan-cpu
          imagePullPolicy: Always
          resources:
            requests: &small {cpu: "1", memory: 4Gi}
            limits: *small
          command: [dask, scheduler]
          args:
            - --protocol=tls
            - --host=0.0.0.0
            - --port=8786
            - --no-dashboard
            - --dashboard-address=0.0.0.0:8787
          ports:
            - {name: tcp-comm, protocol: TCP, containerPort: 8786}
            - {name: http-dashboard, protocol: TCP, containerPort: 8787}
          readinessProbe:
            httpGet: {path: /health, port: http-dashboard, scheme: HTTP}
            timeoutSeconds: 10
          envFrom:
            - configMapRef: {name: dscan-settings}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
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
        - {name: tls, secret: {secretName: dscan-tls, defaultMode: 0440}}
        - {name: tmp, emptyDir: {}}
