# Alert rules for weir. Give each cluster a scrape job of its own, whose name starts with "weir".
# docs/monitoring.md says what to do about each alert.
groups:
  - name: weir-availability
    rules:
      - alert: WeirNodeDown
        expr: up{job=~"weir.*"} == 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} does not answer scrapes."
      - alert: WeirBrokerInactive
        expr: max by (job) (weir_cluster_inactive_brokers) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} brokers of {{ $labels.job }} are fenced, stopping or stalled."
      - alert: WeirNoController
        expr: sum by (job) (weir_controller_active) == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }} has no controller, so nothing can fail over."
      - alert: WeirOfflinePartitions
        expr: max by (job) (weir_cluster_offline_partitions) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} partitions of {{ $labels.job }} have no leader."
      - alert: WeirUnderMinISR
        expr: sum by (job) (weir_under_min_isr_partitions) > 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} partitions of {{ $labels.job }} refuse acks=all writes."
      - alert: WeirUnderReplicated
        expr: sum by (job) (weir_under_replicated_partitions) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value }} partitions of {{ $labels.job }} have a replica out of sync."
      - alert: WeirReplicasDropped
        expr: sum by (job, reason) (increase(weir_isr_shrinks_total{reason=~"lagging|fenced|hung_disk"}[15m])) > 0
        labels: {severity: info}
        annotations:
          summary: "Replicas of {{ $labels.job }} were dropped from in-sync sets ({{ $labels.reason }})."
      - alert: WeirUncleanElection
        expr: sum by (job) (increase(weir_leader_elections_total{reason="unclean"}[1h])) > 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job }} elected a leader that may lack acknowledged records."
      - alert: WeirEtcdUnavailable
        expr: weir_etcd_up == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} cannot read the metadata from etcd."
      - alert: WeirEtcdAlmostFull
        expr: weir_etcd_size_bytes / weir_etcd_quota_bytes > 0.8 or weir_etcd_full == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "etcd is near its quota, as seen by {{ $labels.instance }}. Run weir cluster reclaim."

  - name: weir-disks
    rules:
      - alert: WeirLogDirOffline
        expr: weir_log_dir_online == 0
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.dir }} on {{ $labels.instance }} has failed."
      - alert: WeirDamagedRecords
        expr: weir_damaged_replicas > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $value }} replicas on {{ $labels.instance }} have damaged records that no other replica has repaired."
      - alert: WeirDiskAlmostFull
        expr: weir_log_dir_free_bytes / weir_log_dir_capacity_bytes < 0.15
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.dir }} on {{ $labels.instance }} has {{ $value | humanizePercentage }} free."
      - alert: WeirDiskHung
        expr: weir_log_dir_stalled_seconds > 5
        labels: {severity: critical}
        annotations:
          summary: "A write to {{ $labels.dir }} on {{ $labels.instance }} has waited {{ $value | humanizeDuration }}."
      - alert: WeirSlowDisk
        expr: histogram_quantile(0.99, rate(weir_log_sync_duration_seconds_bucket[5m])) > 0.5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Syncs of {{ $labels.dir }} on {{ $labels.instance }} take up to {{ $value | humanizeDuration }}."
      - alert: WeirCompactionBehind
        expr: weir_compaction_backlog_partitions > 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has had compaction waiting for an hour."

  - name: weir-clients
    rules:
      - alert: WeirWritesFailing
        expr: rate(weir_produce_errors_total{error=~"NOT_ENOUGH_REPLICAS.*|KAFKA_STORAGE_ERROR|REQUEST_TIMED_OUT"}[5m]) > 0
        for: 6m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} answers producers with {{ $labels.error }}."
      - alert: WeirSlowWrites
        expr: histogram_quantile(0.99, rate(weir_request_duration_seconds_bucket{api="Produce"}[5m])) > 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Writes to {{ $labels.instance }} take up to {{ $value | humanizeDuration }}."
      - alert: WeirConsumerFallingBehind
        expr: weir_lag_max_records > 100000 and deriv(weir_lag_max_records[10m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "A running group is {{ $value | humanize }} records behind and losing ground. See weir_group_lag_records."
      - alert: WeirLongTransaction
        expr: weir_oldest_open_transaction_seconds > 60
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "A transaction has held back read_committed consumers for {{ $value | humanizeDuration }}."
      - alert: WeirOverloaded
        expr: weir_request_handler_idle_ratio < 0.2 or weir_network_processor_idle_ratio < 0.5
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is short of processor time."
      - alert: WeirConnectionsNearLimit
        expr: weir_connections / weir_connections_limit > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} uses {{ $value | humanizePercentage }} of the connections it allows."
