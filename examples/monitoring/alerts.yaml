# Example alerts for Prometheus. What comes from the store is the same on every server, hence `max`.
groups:
  - name: stackroll-stacks
    rules:
      - alert: StackFailed
        expr: max by (project, status) (stackroll_stacks{status=~".+_FAILED", status!="CHECK_FAILED"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A stack of {{ $labels.project }} is {{ $labels.status }}. See: stackroll list"
      - alert: RolloutHeld
        expr: max by (project) (stackroll_stopped_stacks{state="held"}) > 0
        for: 1m
        labels: {severity: page}
        annotations:
          summary: "A rollout of {{ $labels.project }} is held, until it is resumed or rolled back."
      - alert: HookSilent
        expr: max by (project) (stackroll_oldest_open_gate_seconds{transport!="person"}) > 300
        labels: {severity: warning}
        annotations:
          summary: "A hook of {{ $labels.project }} has given no verdict for 5 minutes. See: stackroll gates"
      - alert: GateAboutToExpire
        expr: min by (project) (stackroll_next_gate_deadline_seconds{transport="person"}) < 600
        labels: {severity: page}
        annotations:
          summary: "A gate of {{ $labels.project }} needs a person within 10 minutes. See: stackroll gates"
      - alert: Drift
        expr: max by (project, kind) (stackroll_findings) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Resources of {{ $labels.project }} are {{ $labels.kind }}. See: stackroll check"
      - alert: ChecksOverdue
        expr: max by (project) (stackroll_check_overdue_seconds) > 1800
        labels: {severity: warning}
        annotations:
          summary: "A scheduled check of {{ $labels.project }} is half an hour late."
  - name: stackroll-engine
    rules:
      - alert: NoServerReady
        expr: absent(stackroll_ready == 1)
        for: 2m
        labels: {severity: page}
        annotations:
          summary: "No stackroll server can take work."
      - alert: StacksNotWatched
        expr: absent(stackroll_store_up == 1)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "No scrape reads the store, so the alerts on stacks are blind. Has the scraper a token?"
      - alert: NoWorker
        expr: max by (type) (stackroll_oldest_queued_task_seconds) > 120
        labels: {severity: page}
        annotations:
          summary: "No worker has taken a task of {{ $labels.type }} for 2 minutes."
      - alert: WorkersBehind
        expr: histogram_quantile(0.9, sum by (type, le) (rate(stackroll_task_queue_wait_seconds_bucket[10m]))) > 30
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Tasks of {{ $labels.type }} wait over 30 seconds for a worker."
      - alert: WorkersLost
        expr: sum(increase(stackroll_leases_expired_total[15m])) > 0
        labels: {severity: warning}
        annotations:
          summary: "A worker fell silent while it held tasks."
      - alert: WorkerCutOff
        expr: max by (instance) (stackroll_worker_cut_off_seconds) > 60
        labels: {severity: warning}
        annotations:
          summary: "The worker {{ $labels.instance }} cannot reach the broker."
      - alert: OutboxStuck
        expr: max by (instance) (stackroll_outbox_lag_seconds) > 60
        labels: {severity: page}
        annotations:
          summary: "{{ $labels.instance }} has events that it cannot pass on. Is the broker down?"
