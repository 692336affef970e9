# inferd as KServe's runtime for ONNX in one namespace. Set the image; docs/operating/kubernetes.md has the rest.
apiVersion: serving.kserve.io/v1alpha1
kind: ServingRuntime
metadata:
  name: inferd
spec:
  annotations:
    prometheus.kserve.io/port: "8080"
    prometheus.kserve.io/path: /metrics
  supportedModelFormats:
    # Triton's runtime has priority 1. Without autoSelect, only a service that names this runtime gets it.
    - {name: onnx, version: "1", autoSelect: true, priority: 2}
  protocolVersions: [v2, grpc-v2]
  containers:
    - name: kserve-container
      image: inferd
      args:
        - --models=/mnt/models
        # KServe puts the InferenceService's name here, which is the one that its callers use.
        - --model-name={{.Name}}
        - --socket=/run/inferd/inferd.sock
        - --http=:8080
        - --strict-readiness
        - --slow-request=1s
        # Together under the 30 s that a pod has to stop, unless the service gives it more.
        - --drain-delay=10
        - --drain-timeout=15
      # The limits become the daemon's budgets of threads and memory.
      resources:
        requests: {cpu: "2", memory: 2Gi}
        limits: {cpu: "2", memory: 2Gi}
      readinessProbe:
        httpGet: {path: /v2/health/ready, port: 8080}
        periodSeconds: 2
        timeoutSeconds: 2
      livenessProbe:
        httpGet: {path: /v2/health/live, port: 8080}
        periodSeconds: 10
        timeoutSeconds: 5
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        allowPrivilegeEscalation: false
        capabilities: {drop: [ALL]}
        seccompProfile: {type: RuntimeDefault}
