# promtool test rules deploy/prometheus/alerts.test.yaml
# Each case lists all that its alert fires for, so the sound jobs beside them must stay quiet.
rule_files: [alerts.yaml]

tests:
  - name: replicas that vanish or own nothing
    interval: 1m
    input_series:
      - {series: 'recallq_assigned_partitions{job="gone"}', values: 12x5 stale}
      - {series: 'recallq_assigned_partitions{job="idle"}', values: 12x5 0x10}
      - {series: 'recallq_assigned_partitions{job="sound",instance="a"}', values: 12x5 0 12x10}
      - {series: 'recallq_assigned_partitions{job="sound",instance="spare"}', values: 0x15}
    promql_expr_test:
      - expr: count by (job, reason) (ALERTS{alertname="RecallqDown",alertstate="firing"})
        eval_time: 7m
        exp_samples: []
      - expr: count by (job, reason) (ALERTS{alertname="RecallqDown",alertstate="firing"})
        eval_time: 10m
        exp_samples:
          - {labels: '{job="gone"}', value: 1}
          - {labels: '{job="idle"}', value: 1}

  - name: no replica was ever scraped
    interval: 1m
    promql_expr_test:
      - expr: count by (job, reason) (ALERTS{alertname="RecallqDown",alertstate="firing"})
        eval_time: 5m
        exp_samples:
          - {labels: '{}', value: 1}

  - name: an outage, and a blip
    interval: 1m
    input_series:
      - {series: 'recallq_ready{job="bad",instance="a"}', values: 1 0x10}
      - {series: 'recallq_ready{job="bad",instance="b"}', values: 1x10}
      - {series: 'recallq_ready{job="sound",instance="a"}', values: 1 1 1 1 0 0 1}
    promql_expr_test:
      - expr: count by (job, reason) (ALERTS{alertname="RecallqNotReady",alertstate="firing"})
        eval_time: 5m
        exp_samples:
          - {labels: '{job="bad"}', value: 1}

  - name: lag that grows, is stuck, or drains
    interval: 1m
    input_series:
      - {series: 'recallq_lag{job="growing"}', values: 0+1000x30}
      - {series: 'recallq_lag{job="stuck"}', values: 5000x30}
      - {series: 'recallq_lag{job="backfill"}', values: 900000-1000x30}
      - {series: 'recallq_lag{job="sound"}', values: 20x30}
    promql_expr_test:
      - expr: count by (job, reason) (ALERTS{alertname="RecallqLagGrowing",alertstate="firing"})
        eval_time: 10m
        exp_samples: []
      - expr: count by (job, reason) (ALERTS{alertname="RecallqLagGrowing",alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{job="growing"}', value: 1}
          - {labels: '{job="stuck"}', value: 1}

  - name: slow answers
    interval: 1m
    input_series:
      - {series: 'recallq_answer_to_queue_seconds_bucket{job="bad",le="1.0"}', values: 0+950x30}
      - {series: 'recallq_answer_to_queue_seconds_bucket{job="bad",le="5.0"}', values: 0+1000x30}
      - {series: 'recallq_answer_to_queue_seconds_bucket{job="bad",le="+Inf"}', values: 0+1000x30}
      - {series: 'recallq_answer_to_queue_seconds_bucket{job="sound",le="1.0"}', values: 0+995x30}
      - {series: 'recallq_answer_to_queue_seconds_bucket{job="sound",le="5.0"}', values: 0+1000x30}
      - {series: 'recallq_answer_to_queue_seconds_bucket{job="sound",le="+Inf"}', values: 0+1000x30}
    promql_expr_test:
      - expr: count by (job, reason) (ALERTS{alertname="RecallqQueuesSlow",alertstate="firing"})
        eval_time: 5m
        exp_samples: []
      - expr: count by (job, reason) (ALERTS{alertname="RecallqQueuesSlow",alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{job="bad"}', value: 1}

  - name: late refreshes
    interval: 1m
    input_series:
      - {series: 'recallq_refresh_lateness_seconds_bucket{job="bad",le="1.0"}', values: 0+950x30}
      - {series: 'recallq_refresh_lateness_seconds_bucket{job="bad",le="5.0"}', values: 0+1000x30}
      - {series: 'recallq_refresh_lateness_seconds_bucket{job="bad",le="+Inf"}', values: 0+1000x30}
      - {series: 'recallq_refresh_lateness_seconds_bucket{job="sound",le="1.0"}', values: 0+995x30}
      - {series: 'recallq_refresh_lateness_seconds_bucket{job="sound",le="5.0"}', values: 0+1000x30}
      - {series: 'recallq_refresh_lateness_seconds_bucket{job="sound",le="+Inf"}', values: 0+1000x30}
    promql_expr_test:
      - expr: count by (job, reason) (ALERTS{alertname="RecallqRefreshLate",alertstate="firing"})
        eval_time: 5m
        exp_samples: []
      - expr: count by (job, reason) (ALERTS{alertname="RecallqRefreshLate",alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{job="bad"}', value: 1}

  - name: dead letters, the first of a reason too
    interval: 1m
    input_series:
      - {series: 'recallq_dead_letters_total{job="bad",reason="first"}', values: _x19 1x40}
      - {series: 'recallq_dead_letters_total{job="bad",reason="again"}', values: 3x19 4x40}
      - {series: 'recallq_dead_letters_total{job="bad",reason="long-ago"}', values: 3x60}
    promql_expr_test:
      - expr: count by (job, reason) (ALERTS{alertname="RecallqDeadLetters",alertstate="firing"})
        eval_time: 22m
        exp_samples:
          - {labels: '{job="bad",reason="first"}', value: 1}
          - {labels: '{job="bad",reason="again"}', value: 1}
      - expr: count by (job, reason) (ALERTS{alertname="RecallqDeadLetters",alertstate="firing"})
        eval_time: 40m
        exp_samples: []

  - name: lost writes, also when found before the first scrape
    interval: 1m
    input_series:
      - {series: 'recallq_lost_writes_total{job="later"}', values: 0 0 1x40}
      - {series: 'recallq_lost_writes_total{job="at-start"}', values: 1x40}
      - {series: 'process_start_time_seconds{job="at-start"}', values: 0x40}
      - {series: 'recallq_lost_writes_total{job="sound"}', values: 0x40}
      - {series: 'process_start_time_seconds{job="sound"}', values: 0x40}
    promql_expr_test:
      - expr: count by (job, reason) (ALERTS{alertname="RecallqRedisLostWrites",alertstate="firing"})
        eval_time: 5m
        exp_samples:
          - {labels: '{job="later"}', value: 1}
          - {labels: '{job="at-start"}', value: 1}
      - expr: count by (job, reason) (ALERTS{alertname="RecallqRedisLostWrites",alertstate="firing"})
        eval_time: 40m
        exp_samples: []

  - name: a changed log, also when found before the first scrape
    interval: 1m
    input_series:
      - {series: 'recallq_log_changes_total{job="later"}', values: 0 0 1x40}
      - {series: 'recallq_log_changes_total{job="at-start"}', values: 1x40}
      - {series: 'process_start_time_seconds{job="at-start"}', values: 0x40}
      - {series: 'recallq_log_changes_total{job="sound"}', values: 0x40}
      - {series: 'process_start_time_seconds{job="sound"}', values: 0x40}
    promql_expr_test:
      - expr: count by (job, reason) (ALERTS{alertname="RecallqLogChanged",alertstate="firing"})
        eval_time: 5m
        exp_samples:
          - {labels: '{job="later"}', value: 1}
          - {labels: '{job="at-start"}', value: 1}
      - expr: count by (job, reason) (ALERTS{alertname="RecallqLogChanged",alertstate="firing"})
        eval_time: 40m
        exp_samples: []

  - name: lost events, until they are acknowledged
    interval: 1m
    input_series:
      - {series: 'recallq_unacknowledged_losses{job="bad"}', values: 0 0 1x400 0x10}
      - {series: 'recallq_unacknowledged_losses{job="sound"}', values: 0x410}
    promql_expr_test:
      - expr: count by (job, reason) (ALERTS{alertname="RecallqEventsLost",alertstate="firing"})
        eval_time: 400m
        exp_samples:
          - {labels: '{job="bad"}', value: 1}
      - expr: count by (job, reason) (ALERTS{alertname="RecallqEventsLost",alertstate="firing"})
        eval_time: 410m
        exp_samples: []

  - name: an unsafe topic
    interval: 1m
    input_series:
      - {series: 'recallq_unsafe_topics{job="bad"}', values: 1x10}
      - {series: 'recallq_unsafe_topics{job="sound"}', values: 0x10}
    promql_expr_test:
      - expr: count by (job, reason) (ALERTS{alertname="RecallqUnsafeTopic",alertstate="firing"})
        eval_time: 5m
        exp_samples:
          - {labels: '{job="bad"}', value: 1}

  - name: write conflicts
    interval: 1m
    input_series:
      - {series: 'recallq_write_conflicts_total{job="bad"}', values: 0+2000x30}
      - {series: 'recallq_events_applied_total{job="bad"}', values: 0+6000x30}
      - {series: 'recallq_write_conflicts_total{job="sound"}', values: 0+100x30}
      - {series: 'recallq_events_applied_total{job="sound"}', values: 0+6000x30}
    promql_expr_test:
      - expr: count by (job, reason) (ALERTS{alertname="RecallqWriteConflicts",alertstate="firing"})
        eval_time: 20m
        exp_samples:
          - {labels: '{job="bad"}', value: 1}

  - name: errors that cancel out overall are still miscalibration
    interval: 1m
    input_series:
      - {series: 'recallq_predictions_total{job="bad",bin="0.2"}', values: 0+100x150}
      - {series: 'recallq_predicted_recall_total{job="bad",bin="0.2"}', values: 0+25x150}
      - {series: 'recallq_observed_recall_total{job="bad",bin="0.2"}', values: 0+45x150}
      - {series: 'recallq_predictions_total{job="bad",bin="0.8"}', values: 0+100x150}
      - {series: 'recallq_predicted_recall_total{job="bad",bin="0.8"}', values: 0+85x150}
      - {series: 'recallq_observed_recall_total{job="bad",bin="0.8"}', values: 0+65x150}
      - {series: 'recallq_predictions_total{job="sound",bin="0.8"}', values: 0+100x150}
      - {series: 'recallq_predicted_recall_total{job="sound",bin="0.8"}', values: 0+85x150}
      - {series: 'recallq_observed_recall_total{job="sound",bin="0.8"}', values: 0+83x150}
      - {series: 'recallq_predictions_total{job="few",bin="0.8"}', values: 0+10x150}
      - {series: 'recallq_predicted_recall_total{job="few",bin="0.8"}', values: 0+8x150}
      - {series: 'recallq_observed_recall_total{job="few",bin="0.8"}', values: 0+2x150}
    promql_expr_test:
      - expr: count by (job, reason) (ALERTS{alertname="RecallqModelMiscalibrated",alertstate="firing"})
        eval_time: 150m
        exp_samples:
          - {labels: '{job="bad"}', value: 1}
