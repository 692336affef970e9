# inferd as a service. Set the image and the claim that holds the models; docs/operating/kubernetes.md has the rest.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: inferd
  labels: {app.kubernetes.io/name: inferd}
spec:
  # No replicas: the autoscaler sets them, and another `kubectl apply` would undo that.
  selector:
    matchLabels: {app.kubernetes.io/name: inferd}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  template:
    metadata:
      labels: {app.kubernetes.io/name: inferd}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8000"
    spec:
      automountServiceAccountToken: false
      # Longer than the drain delay and the drain timeout together.
      terminationGracePeriodSeconds: 45
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {app.kubernetes.io/name: inferd}
      containers:
        - name: inferd
          image: inferd
          args:
            - --models=/models
            - --socket=/run/inferd/inferd.sock
            - --http=:8000
            - --strict-readiness
            - --slow-request=1s
            # After SIGTERM it keeps serving until every node has stopped sending to it.
            - --drain-delay=10
            - --drain-timeout=30
          ports:
            - {name: inference, containerPort: 8000}
          # The limits become the daemon's budgets of threads and memory.
          resources:
            requests: {cpu: "4", memory: 4Gi}
            limits: {cpu: "4", memory: 4Gi}
          readinessProbe:
            httpGet: {path: /v2/health/ready, port: inference}
            periodSeconds: 2
            timeoutSeconds: 2
          # It answers while models load, so a long load needs no startup probe.
          livenessProbe:
            httpGet: {path: /v2/health/live, port: inference}
            periodSeconds: 10
            timeoutSeconds: 5
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: models, mountPath: /models, readOnly: true}
            - {name: socket, mountPath: /run/inferd}
      volumes:
        - name: models
          persistentVolumeClaim: {claimName: models, readOnly: true}
        - name: socket
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: inferd
  labels: {app.kubernetes.io/name: inferd}
spec:
  selector: {app.kubernetes.io/name: inferd}
  # One port of the pod speaks both. A gateway or a mesh needs to be told each protocol.
  ports:
    - {name: http, port: 8000, targetPort: inference, appProtocol: http}
    - {name: grpc, port: 8001, targetPort: inference, appProtocol: kubernetes.io/h2c}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: inferd
  labels: {app.kubernetes.io/name: inferd}
spec:
  maxUnavailable: 1
  # A pod whose model has failed must not hold up the draining of its node.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels: {app.kubernetes.io/name: inferd}
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: inferd
  labels: {app.kubernetes.io/name: inferd}
spec:
  scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: inferd}
  minReplicas: 2
  maxReplicas: 10
  metrics:
    - type: Resource
      resource:
        name: cpu
        target: {type: Utilization, averageUtilization: 70}
