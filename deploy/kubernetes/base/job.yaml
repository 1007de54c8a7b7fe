# A pod that takes the place of another continues from the result's last commit.
apiVersion: batch/v1
kind: Job
metadata:
  name: dscan
spec:
  backoffLimit: 10
  podFailurePolicy:
    rules:
      # An eviction or a preemption is not the scan's failure.
      - action: Ignore
        onPodConditions: [{type: DisruptionTarget, status: "True"}]
      # Bad input would be as bad the next time.
      - action: FailJob
        onExitCodes: {containerName: submit, operator: In, values: [2]}
  template:
    metadata:
      labels: {dscan/client: "true"}
    spec:
      restartPolicy: Never
      containers:
        - name: submit
          image: dscan-cpu
          imagePullPolicy: Always
          resources:
            requests: &size {cpu: "2", memory: 8Gi}
            limits: *size
          command: [dscan, submit, /job/job.toml, --scheduler=$(SCHEDULER)]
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
            - {name: job, mountPath: /job, readOnly: true}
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
        - {name: job, configMap: {name: dscan-job}}
