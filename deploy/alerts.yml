# Prometheus alert rules for shmetrics. docs/operations.md says what to do about each.
groups:
  - name: shmetrics
    rules:
      - alert: ShmetricsSegmentNearlyFull
        # The segment's Size also holds tables and a reserve, so it is not the divisor.
        expr: shmetrics_segment_used_bytes / (shmetrics_segment_used_bytes + shmetrics_segment_free_bytes) > 0.8
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A segment on {{ $labels.instance }} is {{ $value | humanizePercentage }} full.

      - alert: ShmetricsFamilyOverflowing
        expr: increase(shmetrics_refusals_total{reason=~"segment_full|max_series"}[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: New series of {{ $labels.family }} on {{ $labels.instance }} find no room ({{ $labels.reason }}).

      - alert: ShmetricsFamilyConflict
        # A reload that changes a family makes a conflict for a few minutes.
        expr: shmetrics_conflicts > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Workers on {{ $labels.instance }} disagree on a family's shape, so some of their updates are hidden.

      - alert: ShmetricsSweepOverdue
        # Without workers nothing makes garbage, and a read-only exporter does not sweep.
        expr: time() - shmetrics_last_sweep_timestamp_seconds > 300 and shmetrics_workers > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A segment on {{ $labels.instance }} is not being swept, so its space does not come back.

      - alert: ShmetricsNoWorkers
        # The exporter goes on serving the last counts, so "up" stays 1. "for" outlasts a restart.
        expr: shmetrics_workers == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No worker is attached to a segment on {{ $labels.instance }}, so its counts stand still.

      - alert: ShmetricsSegmentUnreadable
        expr: shmetrics_segment_up == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: The exporter on {{ $labels.instance }} finds no segment that it can read.

      - alert: ShmetricsSegmentDamaged
        expr: increase(shmetrics_damaged_records_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: A segment on {{ $labels.instance }} is damaged, so some series are missing.

      - alert: ShmetricsPushBehind
        # Until a first delivery the timestamp is 0, which "for" leaves time for.
        expr: time() - shmetrics_push_last_success_timestamp_seconds > 120
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The exporter on {{ $labels.instance }} is not getting its pushes through to {{ $labels.target }}.

      - alert: ShmetricsPushRejected
        # A push that gets 400 counts as delivered, so ShmetricsPushBehind misses it.
        # "for" is longer than the range, so that one refusal fires nothing.
        expr: increase(shmetrics_push_rejected_requests_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The receiver {{ $labels.target }} keeps refusing pushes from {{ $labels.instance }}, so samples are lost.
