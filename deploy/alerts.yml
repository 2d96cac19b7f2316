# For a Prometheus job called gluestore. The alerts about backups need `serve --watch-backup`.
groups:
  - name: gluestore
    rules:
      - alert: GluestoreDown
        expr: up{job="gluestore"} == 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} does not answer."
      - alert: GluestoreStoreDown
        expr: gluestore_store_up == 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: "{{ $labels.instance }} cannot read its store. Its /health says why."
      - alert: GluestoreWritesFailing
        expr: gluestore_writes_failing == 1 and gluestore_store_up == 1
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "The last write on {{ $labels.instance }} failed. Its /health says why."
      - alert: GluestoreBackendErrors
        expr: rate(gluestore_backend_errors_total[5m]) > 0
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} keeps meeting errors of its disk or its database."
      - alert: GluestoreSlowCommits
        expr: histogram_quantile(0.99, rate(gluestore_commit_duration_seconds_bucket[5m])) > 0.5
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "Commits on {{ $labels.instance }} take over half a second. Look at the disk, or at the synchronous standby."
      - alert: GluestoreThrottling
        expr: sum by (instance) (rate(gluestore_requests_total{outcome="ThrottlingException"}[5m])) > 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} turns requests away."
      - alert: GluestoreBackupBehind
        expr: gluestore_backup_age_seconds > 3600
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: "A commit from over an hour ago is in no backup."
      - alert: GluestoreBackupMissing
        expr: gluestore_backup_up == 0
        for: 30m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.instance }} finds no backup."
