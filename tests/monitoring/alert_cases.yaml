# For `promtool test rules`. Two servers report what comes from the store, and each alert must fire once.
rule_files: [../../examples/monitoring/alerts.yaml]
tests:
  - name: a healthy engine at work
    interval: 1m
    input_series:
      - {series: 'stackroll_ready{instance="a"}', values: 1x40}
      - {series: 'stackroll_ready{instance="b"}', values: 0x40}
      - {series: 'stackroll_store_up{instance="a"}', values: 1x40}
      - {series: 'stackroll_stacks{project="shop", status="UPDATE_COMPLETE"}', values: 3x40}
      - {series: 'stackroll_stopped_stacks{project="shop", state="held"}', values: 0x40}
      - {series: 'stackroll_stopped_stacks{project="shop", state="paused"}', values: 1x40}
      - {series: 'stackroll_oldest_open_gate_seconds{project="shop", transport="person"}', values: 0+60x40}
      - {series: 'stackroll_oldest_open_gate_seconds{project="shop", transport="url"}', values: 20x40}
      - {series: 'stackroll_next_gate_deadline_seconds{project="shop", transport="person"}', values: 86400-60x40}
      - {series: 'stackroll_next_gate_deadline_seconds{project="shop", transport="url"}', values: 30x40}
      - {series: 'stackroll_findings{project="shop", kind="drifted"}', values: 0x35 1x4}
      - {series: 'stackroll_check_overdue_seconds{project="shop"}', values: 2x40}
      - {series: 'stackroll_oldest_queued_task_seconds{project="shop", type="T"}', values: 3x40}
      - {series: 'stackroll_task_queue_wait_seconds_bucket{type="T", le="1.0"}', values: 0+99x40}
      - {series: 'stackroll_task_queue_wait_seconds_bucket{type="T", le="+Inf"}', values: 0+100x40}
      - {series: 'stackroll_leases_expired_total{instance="a"}', values: 4x40}
      - {series: 'stackroll_worker_cut_off_seconds{instance="w"}', values: 0.01x40}
      - {series: 'stackroll_outbox_lag_seconds{instance="a"}', values: 0.02x40}
    promql_expr_test:
      - {expr: 'ALERTS{alertstate="firing"}', eval_time: 40m, exp_samples: []}
  - name: everything goes wrong
    interval: 1m
    input_series:
      - {series: 'stackroll_ready{instance="a"}', values: 0x40}
      - {series: 'stackroll_store_up{instance="a"}', values: 0x40}
      - {series: 'stackroll_stacks{instance="a", project="shop", status="UPDATE_FAILED"}', values: 1x40}
      - {series: 'stackroll_stacks{instance="b", project="shop", status="UPDATE_FAILED"}', values: 1x40}
      - {series: 'stackroll_stacks{project="shop", status="CHECK_FAILED"}', values: 1x40}
      - {series: 'stackroll_stopped_stacks{project="shop", state="held"}', values: 1x40}
      - {series: 'stackroll_oldest_open_gate_seconds{project="shop", transport="queue"}', values: 0+60x40}
      - {series: 'stackroll_next_gate_deadline_seconds{project="shop", transport="person"}', values: 2700-60x40}
      - {series: 'stackroll_findings{project="shop", kind="drifted"}', values: 2x40}
      - {series: 'stackroll_check_overdue_seconds{project="shop"}', values: 0+60x40}
      - {series: 'stackroll_oldest_queued_task_seconds{project="shop", type="T"}', values: 0+60x40}
      - {series: 'stackroll_task_queue_wait_seconds_bucket{type="T", le="30.0"}', values: 0+1x40}
      - {series: 'stackroll_task_queue_wait_seconds_bucket{type="T", le="120.0"}', values: 0+10x40}
      - {series: 'stackroll_task_queue_wait_seconds_bucket{type="T", le="+Inf"}', values: 0+10x40}
      - {series: 'stackroll_leases_expired_total{instance="a"}', values: 0x35 1x4}
      - {series: 'stackroll_worker_cut_off_seconds{instance="w"}', values: 0+60x40}
      - {series: 'stackroll_outbox_lag_seconds{instance="a"}', values: 0+60x40}
    promql_expr_test:
      - expr: count by (alertname) (ALERTS{alertstate="firing"})
        eval_time: 40m
        exp_samples:
          - {labels: '{alertname="StackFailed"}', value: 1}
          - {labels: '{alertname="RolloutHeld"}', value: 1}
          - {labels: '{alertname="HookSilent"}', value: 1}
          - {labels: '{alertname="GateAboutToExpire"}', value: 1}
          - {labels: '{alertname="Drift"}', value: 1}
          - {labels: '{alertname="ChecksOverdue"}', value: 1}
          - {labels: '{alertname="NoServerReady"}', value: 1}
          - {labels: '{alertname="StacksNotWatched"}', value: 1}
          - {labels: '{alertname="NoWorker"}', value: 1}
          - {labels: '{alertname="WorkersBehind"}', value: 1}
          - {labels: '{alertname="WorkersLost"}', value: 1}
          - {labels: '{alertname="WorkerCutOff"}', value: 1}
          - {labels: '{alertname="OutboxStuck"}', value: 1}
