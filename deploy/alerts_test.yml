# promtool test rules deploy/alerts_test.yml
rule_files: [alerts.yml]
evaluation_interval: 1m
tests:
  - name: nearly full
    interval: 1m
    input_series:
      - {series: 'shmetrics_segment_used_bytes{instance="a",shmetrics_segment="api"}', values: 850x20}
      - {series: 'shmetrics_segment_free_bytes{instance="a",shmetrics_segment="api"}', values: 150x20}
      - {series: 'shmetrics_segment_used_bytes{instance="a",shmetrics_segment="web"}', values: 790x20}
      - {series: 'shmetrics_segment_free_bytes{instance="a",shmetrics_segment="web"}', values: 210x20}
    alert_rule_test:
      - {eval_time: 9m, alertname: ShmetricsSegmentNearlyFull, exp_alerts: []}
      - eval_time: 11m
        alertname: ShmetricsSegmentNearlyFull
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, shmetrics_segment: api}
            exp_annotations: {summary: A segment on a is 85% full.}

  - name: overflowing, once and then no more
    interval: 1m
    input_series:
      - {series: 'shmetrics_refusals_total{instance="a",family="f",reason="max_series"}', values: 0x4 1x30}
      - {series: 'shmetrics_refusals_total{instance="a",family="f",reason="segment_full"}', values: 7x35}
      - {series: 'shmetrics_refusals_total{instance="a",family="f",reason="bad_value"}', values: 0+1x35}
    alert_rule_test:
      - {eval_time: 4m, alertname: ShmetricsFamilyOverflowing, exp_alerts: []}
      - eval_time: 6m
        alertname: ShmetricsFamilyOverflowing
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, family: f, reason: max_series}
            exp_annotations: {summary: New series of f on a find no room (max_series).}
      - {eval_time: 20m, alertname: ShmetricsFamilyOverflowing, exp_alerts: []}

  - name: every worker dead, and a restart
    interval: 1m
    input_series:
      - {series: 'shmetrics_workers{instance="a"}', values: 4x4 0x10 4x5}
      - {series: 'shmetrics_workers{instance="restarted"}', values: 4x6 0 0 1x15}
    alert_rule_test:
      - {eval_time: 6m, alertname: ShmetricsNoWorkers, exp_alerts: []}
      - eval_time: 8m
        alertname: ShmetricsNoWorkers
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations: {summary: "No worker is attached to a segment on a, so its counts stand still."}
      - {eval_time: 17m, alertname: ShmetricsNoWorkers, exp_alerts: []}

  - name: a conflict that lasts, and one of a reload
    interval: 1m
    input_series:
      - {series: 'shmetrics_conflicts{instance="a"}', values: 1x20}
      - {series: 'shmetrics_conflicts{instance="reloaded"}', values: 0x10 1x10}
    alert_rule_test:
      - eval_time: 16m
        alertname: ShmetricsFamilyConflict
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "Workers on a disagree on a family's shape, so some of their updates are hidden."}

  - name: sweep overdue
    interval: 1m
    input_series:
      - {series: 'shmetrics_last_sweep_timestamp_seconds{instance="a"}', values: 60x20}
      - {series: 'shmetrics_workers{instance="a"}', values: 4x20}
      - {series: 'shmetrics_last_sweep_timestamp_seconds{instance="swept"}', values: 0+60x20}
      - {series: 'shmetrics_workers{instance="swept"}', values: 4x20}
      - {series: 'shmetrics_last_sweep_timestamp_seconds{instance="unused"}', values: 60x20}
      - {series: 'shmetrics_workers{instance="unused"}', values: 0x20}
    alert_rule_test:
      - {eval_time: 10m, alertname: ShmetricsSweepOverdue, exp_alerts: []}
      - eval_time: 13m
        alertname: ShmetricsSweepOverdue
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "A segment on a is not being swept, so its space does not come back."}

  - name: unreadable, and damaged
    interval: 1m
    input_series:
      - {series: 'shmetrics_segment_up{instance="a"}', values: 0x10}
      - {series: 'shmetrics_segment_up{instance="b"}', values: 0x2 1x8}
      - {series: 'shmetrics_damaged_records_total{instance="a"}', values: 0x10}
      - {series: 'shmetrics_damaged_records_total{instance="b"}', values: 0+1x10}
    alert_rule_test:
      - eval_time: 6m
        alertname: ShmetricsSegmentUnreadable
        exp_alerts:
          - exp_labels: {severity: critical, instance: a}
            exp_annotations: {summary: The exporter on a finds no segment that it can read.}
      - eval_time: 6m
        alertname: ShmetricsSegmentDamaged
        exp_alerts:
          - exp_labels: {severity: warning, instance: b}
            exp_annotations: {summary: "A segment on b is damaged, so some series are missing."}

  - name: push behind
    interval: 1m
    input_series:
      - {series: 'shmetrics_push_last_success_timestamp_seconds{instance="a",target="down"}', values: 60x20}
      - {series: 'shmetrics_push_last_success_timestamp_seconds{instance="a",target="up"}', values: 0+60x20}
    alert_rule_test:
      - {eval_time: 8m, alertname: ShmetricsPushBehind, exp_alerts: []}
      - eval_time: 10m
        alertname: ShmetricsPushBehind
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, target: down}
            exp_annotations: {summary: The exporter on a is not getting its pushes through to down.}

  - name: push rejected
    interval: 1m
    input_series:
      - {series: 'shmetrics_push_rejected_requests_total{instance="a",target="always"}', values: 0+4x20}
      - {series: 'shmetrics_push_rejected_requests_total{instance="a",target="once"}', values: 0 1x19}
      - {series: 'shmetrics_push_rejected_requests_total{instance="a",target="never"}', values: 0x20}
    alert_rule_test:
      - {eval_time: 10m, alertname: ShmetricsPushRejected, exp_alerts: []}
      - eval_time: 11m
        alertname: ShmetricsPushRejected
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, target: always}
            exp_annotations: {summary: "The receiver always keeps refusing pushes from a, so samples are lost."}
