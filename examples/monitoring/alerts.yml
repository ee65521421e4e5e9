# Prometheus alert rules for inferd. They expect the scrape job to be named "inferd".
# The thresholds are starting points. docs/monitoring.md explains the metrics.
groups:
  - name: inferd
    rules:
      - alert: InferdDown
        expr: up{job="inferd"} == 0 or inferd_ready == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} does not answer, or is not ready"

      - alert: InferdFaults
        expr: rate(inferd_errors_total{code=~"internal|io|no_memory"}[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} fails requests with {{ $labels.code }}; see its log"

      - alert: InferdOverloaded
        expr: >
          rate(inferd_refusals_total{
            limit=~"max_queue_length|max_queue_wait|max_request_memory|max_connections|open_files"}[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps turning clients away at {{ $labels.limit }}"

      - alert: InferdSlowQueue
        expr: >
          histogram_quantile(0.99,
            sum by (instance, model, le) (rate(inferd_queue_duration_seconds_bucket[5m]))) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Requests to {{ $labels.model }} on {{ $labels.instance }} wait over a second"

      - alert: InferdModelFailed
        expr: inferd_faulty_models > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A model on {{ $labels.instance }} does not load; inferctl models says why"

      - alert: InferdReloadFailed
        expr: inferd_last_reload_failed == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} refused its new configuration; inferctl status says why"

      # Remove this one where machines have no GPU.
      - alert: InferdWithoutGpu
        expr: inferd_cpu_fallback == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} computes on the CPU: {{ $labels.reason }}"

      - alert: InferdCertificateExpires
        expr: inferd_tls_certificate_expiry_timestamp_seconds - time() < 14 * 86400
        labels: {severity: warning}
        annotations:
          summary: "The certificate of {{ $labels.instance }} has under two weeks left; renew it and reload"

      - alert: InferdLogLoss
        expr: increase(inferd_log_dropped_lines_total[15m]) > 0
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.instance }} drops log lines, as they are not read in time"
