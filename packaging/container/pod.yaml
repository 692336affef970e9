# An application with inferd beside it. They share a folder for the socket, and a group that may use it.
apiVersion: v1
kind: Pod
metadata:
  name: app-with-inferd
spec:
  securityContext:
    runAsNonRoot: true
    fsGroup: 2000
  # Longer than the drain delay and the drain timeout together.
  terminationGracePeriodSeconds: 45
  containers:
    - name: app
      image: your-app
      securityContext: {runAsUser: 1000}
      volumeMounts:
        - {name: socket, mountPath: /run/inferd}
    - name: inferd
      image: inferd
      # After SIGTERM it serves for another 10 s, while the application finishes its own requests.
      args: [--models, /models, --socket-mode, "0660", --socket-group, "2000", --drain-delay, "10", --drain-timeout, "30"]
      securityContext:
        runAsUser: 10001
        readOnlyRootFilesystem: true
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
      # These become the daemon's budgets of threads and memory.
      resources:
        limits: {cpu: "4", memory: 4Gi}
      readinessProbe:
        exec: {command: [inferctl, ready]}
      volumeMounts:
        - {name: socket, mountPath: /run/inferd}
        - {name: models, mountPath: /models, readOnly: true}
  volumes:
    - name: socket
      emptyDir: {}
    - name: models
      persistentVolumeClaim: {claimName: models}
