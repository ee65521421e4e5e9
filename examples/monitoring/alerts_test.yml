# promtool test rules alerts_test.yml: every alert fires for the instance "bad", and none for "good".
rule_files: [alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="inferd",instance="good"}', values: 1+0x30}
      - {series: 'up{job="inferd",instance="bad"}', values: 0+0x30}
      - {series: 'inferd_ready{instance="good"}', values: 1+0x15 0 0 1+0x12}
      - {series: 'inferd_errors_total{instance="good",code="invalid"}', values: 0+50x30}
      - {series: 'inferd_errors_total{instance="bad",code="internal"}', values: 0+1x30}
      - {series: 'inferd_refusals_total{instance="good",limit="max_idle_time"}', values: 0+50x30}
      - {series: 'inferd_refusals_total{instance="good",limit="max_queue_length"}', values: 0+0x15 90+0x14}
      - {series: 'inferd_refusals_total{instance="bad",limit="max_queue_length"}', values: 0+50x30}
      - {series: 'inferd_queue_duration_seconds_bucket{instance="good",model="m",le="1"}', values: 0+100x30}
      - {series: 'inferd_queue_duration_seconds_bucket{instance="good",model="m",le="5"}', values: 0+100x30}
      - {series: 'inferd_queue_duration_seconds_bucket{instance="good",model="m",le="+Inf"}', values: 0+100x30}
      - {series: 'inferd_queue_duration_seconds_bucket{instance="bad",model="m",le="1"}', values: 0+90x30}
      - {series: 'inferd_queue_duration_seconds_bucket{instance="bad",model="m",le="5"}', values: 0+100x30}
      - {series: 'inferd_queue_duration_seconds_bucket{instance="bad",model="m",le="+Inf"}', values: 0+100x30}
      - {series: 'inferd_faulty_models{instance="good"}', values: 0+0x16 1 1 0+0x11}
      - {series: 'inferd_faulty_models{instance="bad"}', values: 1+0x30}
      - {series: 'inferd_last_reload_failed{instance="good"}', values: 0+0x30}
      - {series: 'inferd_last_reload_failed{instance="bad"}', values: 1+0x30}
      - {series: 'inferd_cpu_fallback{instance="good"}', values: 0+0x30}
      - {series: 'inferd_cpu_fallback{instance="bad",reason="no driver"}', values: 1+0x30}
      - {series: 'inferd_tls_certificate_expiry_timestamp_seconds{instance="good"}', values: 1300000+0x30}
      - {series: 'inferd_tls_certificate_expiry_timestamp_seconds{instance="bad"}', values: 1200000+0x30}
      - {series: 'inferd_log_dropped_lines_total{instance="good"}', values: 7+0x30}
      - {series: 'inferd_log_dropped_lines_total{instance="bad"}', values: 0+1x30}
    promql_expr_test:
      - expr: count by (alertname, instance) (ALERTS{alertstate="firing"})
        eval_time: 18m
        exp_samples:
          - {labels: '{alertname="InferdDown",instance="bad"}', value: 1}
          - {labels: '{alertname="InferdFaults",instance="bad"}', value: 1}
          - {labels: '{alertname="InferdOverloaded",instance="bad"}', value: 1}
          - {labels: '{alertname="InferdSlowQueue",instance="bad"}', value: 1}
          - {labels: '{alertname="InferdModelFailed",instance="bad"}', value: 1}
          - {labels: '{alertname="InferdReloadFailed",instance="bad"}', value: 1}
          - {labels: '{alertname="InferdWithoutGpu",instance="bad"}', value: 1}
          - {labels: '{alertname="InferdCertificateExpires",instance="bad"}', value: 1}
          - {labels: '{alertname="InferdLogLoss",instance="bad"}', value: 1}
