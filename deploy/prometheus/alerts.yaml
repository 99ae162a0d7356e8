# Alert rules for Prometheus: name this file in `rule_files`. They take all replicas as one service.
groups:
  - name: workflow-copilot
    rules:
      - alert: WorkflowCopilotAbsent
        expr: absent(workflow_copilot_running_turns)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: No replica reports metrics. See why they do not start, or why they are not scraped.

      - alert: WorkflowCopilotDatabaseUnavailable
        expr: sum(rate(workflow_copilot_refusals_total{reason="DATABASE_UNAVAILABLE"}[2m])) > 0
        for: 3m
        labels: {severity: critical}
        annotations:
          summary: Calls are refused since the database cannot be reached. Turns go on once it is back.

      - alert: WorkflowCopilotStorageFull
        expr: sum(rate(workflow_copilot_refusals_total{reason="STORAGE_FULL"}[5m])) > 0
        labels: {severity: critical}
        annotations:
          summary: The database's disk is full. Add room, delete workflows, or set --retention-days.

      - alert: WorkflowCopilotInternalErrors
        expr: |
          sum(rate(workflow_copilot_refusals_total{reason="INTERNAL"}[5m]))
            / sum(rate(workflow_copilot_calls_total[5m])) > 0.01
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: Over 1% of calls end in INTERNAL. Look for "call failed" in the log.

      - alert: WorkflowCopilotOverloaded
        expr: sum(rate(workflow_copilot_refusals_total{reason="OVERLOADED"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Replicas are full and keep shedding calls. Add one.

      - alert: WorkflowCopilotSharesRefused
        expr: sum(rate(workflow_copilot_refusals_total{reason="OVER_SHARE"}[5m])) > 0.1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: An organization keeps passing its share. The log's RESOURCE_EXHAUSTED calls name it.

      - alert: WorkflowCopilotTurnsFailing
        expr: |
          sum(rate(workflow_copilot_turns_total{outcome="failed"}[15m]))
            / sum(rate(workflow_copilot_turns_total[15m])) > 0.2
          and sum(increase(workflow_copilot_turns_total{outcome="failed"}[15m])) >= 5
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Over a fifth of turns fail. Check the model provider's status, and your key and credit.

      - alert: WorkflowCopilotSlowFirstText
        expr: histogram_quantile(0.5, sum by (le) (rate(workflow_copilot_first_text_seconds_bucket[15m]))) > 30
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Half of all turns wait over 30 seconds for their first text. Check model_retries_total.

      - alert: WorkflowCopilotLoopFailing
        # A single failure is over in 3 minutes, and wakes nobody. The slowest loops have a round every minute.
        expr: sum by (loop) (rate(workflow_copilot_loop_rounds_total{outcome="failed"}[3m])) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The background loop {{ $labels.loop }} keeps failing. Look for "a background loop failed" in the log.

      - alert: WorkflowCopilotSyncLagging
        # Every replica reports the same lag. Raise the threshold if --sync-interval-seconds is over 300.
        expr: min by (organization) (workflow_copilot_sync_lag_seconds) > 900
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Runs of {{ $labels.organization }} are not being synced, so no incident opens. Check its Skyvern and key.
