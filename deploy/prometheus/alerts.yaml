# One copy serves every deployment that Prometheus scrapes: each has a `job` of its own.
groups:
  - name: recallq
    rules:
      - alert: RecallqDown
        expr: |
          (sum by (job) (max_over_time(recallq_assigned_partitions[6h]))
            unless sum by (job) (recallq_assigned_partitions) > 0)
          or absent_over_time(recallq_assigned_partitions[6h])
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: No replica is working, so answers wait and queues go stale.
          runbook: docs/operations.md#recallqdown

      - alert: RecallqNotReady
        expr: count by (job) (recallq_ready == 0)
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: '{{ $value }} replicas are not ready. Their /readyz says why.'
          runbook: docs/operations.md#recallqnotready

      - alert: RecallqLagGrowing
        # A backfill that is catching up is no cause for alarm.
        expr: |
          sum by (job) (recallq_lag) > 1000
          and sum by (job) (recallq_lag) >= sum by (job) (recallq_lag offset 5m)
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: '{{ $value | humanize }} records are waiting, and the workers are not catching up.'
          runbook: docs/operations.md#recallqlaggrowing

      - alert: RecallqQueuesSlow
        expr: |
          histogram_quantile(0.99,
            sum by (job, le) (rate(recallq_answer_to_queue_seconds_bucket[5m]))) > 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: More than 1% of answers take over a second to reach their queue.
          runbook: docs/operations.md#recallqqueuesslow

      - alert: RecallqRefreshLate
        expr: |
          histogram_quantile(0.99,
            sum by (job, le) (rate(recallq_refresh_lateness_seconds_bucket[5m]))) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: More than 1% of refreshes run over a second late, so scores are drifting.
          runbook: docs/operations.md#recallqrefreshlate

      # increase() cannot see what was counted before a series' first scrape. The second half of
      # each of the next three rules does.
      - alert: RecallqDeadLetters
        expr: |
          sum by (job, reason) (
            increase(recallq_dead_letters_total[15m]) > 0
            or (recallq_dead_letters_total > 0 unless recallq_dead_letters_total offset 15m))
        labels: {severity: warning}
        annotations:
          summary: 'Records were dead-lettered: {{ $labels.reason }}.'
          runbook: docs/operations.md#recallqdeadletters

      - alert: RecallqRedisLostWrites
        expr: |
          sum by (job) (
            increase(recallq_lost_writes_total[30m]) > 0
            or (recallq_lost_writes_total > 0 and time() - process_start_time_seconds < 30 * 60))
        labels: {severity: warning}
        annotations:
          summary: Redis forgot acknowledged writes, and the workers rewound Kafka to restore them.
          runbook: docs/operations.md#recallqredislostwrites

      - alert: RecallqLogChanged
        expr: |
          sum by (job) (
            increase(recallq_log_changes_total[30m]) > 0
            or (recallq_log_changes_total > 0 and time() - process_start_time_seconds < 30 * 60))
        labels: {severity: warning}
        annotations:
          summary: Kafka's log is not the one that was read, so the workers are reading it again.
          runbook: docs/operations.md#recallqlogchanged

      - alert: RecallqEventsLost
        expr: max by (job) (recallq_unacknowledged_losses) > 0
        labels: {severity: critical}
        annotations:
          summary: Kafka no longer holds records that Redis lacks, so some answers are missing.
          runbook: docs/operations.md#recallqeventslost

      - alert: RecallqUnsafeTopic
        expr: max by (job) (recallq_unsafe_topics) > 0
        labels: {severity: critical}
        annotations:
          summary: A topic's settings will lose records. recallq status says how to mend them.
          runbook: docs/operations.md#recallqunsafetopic

      - alert: RecallqWriteConflicts
        expr: |
          sum by (job) (rate(recallq_write_conflicts_total[5m]))
            > 1 + 0.1 * sum by (job) (rate(recallq_events_applied_total[5m]))
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Replicas keep racing for the same decks, which costs throughput.
          runbook: docs/operations.md#recallqwriteconflicts

      - alert: RecallqModelMiscalibrated
        # Expected calibration error, once there are enough answers for it to be more than noise.
        expr: |
          sum by (job) (abs(sum by (job, bin) (
            increase(recallq_predicted_recall_total[6h]) - increase(recallq_observed_recall_total[6h]))))
            / sum by (job) (increase(recallq_predictions_total[6h])) > 0.1
          and sum by (job) (increase(recallq_predictions_total[6h])) > 5000
        for: 1h
        labels: {severity: info}
        annotations:
          summary: Predicted recall is more than 0.1 away from how learners really answer.
          runbook: docs/operations.md#recallqmodelmiscalibrated
