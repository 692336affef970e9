# Alert rules for Prometheus, for a scrape job named "inferd". docs/operating/metrics.md lists the metrics.
groups:
  - name: inferd
    rules:
      - alert: InferdDown
        expr: up{job="inferd"} == 0 or inferd_ready == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "inferd on {{ $labels.instance }} is down or not ready"

      - alert: InferdModelLoadFailed
        expr: inferd_model_load_failed == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.model }} cannot be loaded on {{ $labels.instance }}; inferctl list says why"

      # The callers' own mistakes and cancellations do not count.
      - alert: InferdRequestsFailing
        expr: |
          sum by (instance, model) (
            rate(inferd_request_errors_total{code=~"overloaded|deadline_exceeded|unavailable|internal"}[5m])
          ) / sum by (instance, model) (rate(inferd_requests_total[5m])) > 0.01
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "Over 1% of requests to {{ $labels.model }} fail on {{ $labels.instance }}"

      - alert: InferdQueueSlow
        expr: |
          histogram_quantile(
            0.99, sum by (instance, model, le) (rate(inferd_queue_duration_seconds_bucket[5m]))
          ) > 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "Requests to {{ $labels.model }} wait over a second on {{ $labels.instance }}"

      # Idle buffers give way when memory is short.
      - alert: InferdMemoryNearLimit
        expr: |
          sum by (instance) (inferd_memory_bytes{use!="pooled"})
            / on (instance) inferd_memory_limit_bytes > 0.9
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "inferd on {{ $labels.instance }} holds over 90% of its memory limit"

      - alert: InferdConnectionsRefused
        expr: increase(inferd_connections_refused_total[5m]) > 0
        labels:
          severity: warning
        annotations:
          summary: "inferd on {{ $labels.instance }} refuses connections at a limit"
