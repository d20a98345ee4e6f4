# For one cluster, scraped as the job `headrace`. docs/runbook.md says what to do about each alert.
# What only the leading controller reports is aggregated, so that an election does not restart the wait.
groups:
  - name: processes
    rules:
      - alert: HeadraceProcessDown
        expr: up{job="headrace"} == 0
        for: 2m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} does not answer."}
      - alert: HeadraceProcessNotReady
        expr: headrace_ready == 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} runs, and does not serve."}
      - alert: HeadraceNodeFenced
        expr: max by (role) (headrace_nodes{state="fenced"}) > 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $value }} nodes with the role {{ $labels.role }} are fenced."}
      - alert: HeadraceRoleLost
        expr: max by (role) (headrace_nodes{state="live"}) == 0 and max by (role) (headrace_nodes{state="fenced"}) > 0
        for: 30s
        labels: {severity: critical}
        annotations: {summary: "No node with the role {{ $labels.role }} is live."}
      - alert: HeadraceEventLoopSlow
        expr: histogram_quantile(0.9, rate(headrace_event_loop_delay_seconds_bucket[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "Work in {{ $labels.instance }} waits {{ $value | humanizeDuration }} for its turn."}

  - name: quorum
    rules:
      - alert: HeadraceQuorumLeaderless
        expr: absent(headrace_quorum_is_leader == 1)
        for: 30s
        labels: {severity: critical}
        annotations: {summary: "No controller leads."}
      - alert: HeadraceVoterSilent
        expr: max by (voter) (headrace_quorum_voter_silence_seconds) > 5
        for: 2m
        labels: {severity: warning}
        annotations: {summary: "The leading controller does not hear from voter {{ $labels.voter }}."}
      - alert: HeadraceMetadataStale
        expr: headrace_metadata_offset < scalar(max(headrace_metadata_offset offset 1m))
        for: 2m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} lacks metadata that others have had for minutes."}

  - name: partitions
    rules:
      - alert: HeadracePartitionsOffline
        expr: max(headrace_partitions_offline) > 0
        for: 30s
        labels: {severity: critical}
        annotations: {summary: "{{ $value }} partitions have no leader."}
      - alert: HeadracePartitionsBelowMinIsr
        expr: max(headrace_partitions_under_min_isr) > 0
        for: 1m
        labels: {severity: critical}
        annotations: {summary: "{{ $value }} partitions refuse writes with acks=all."}
      - alert: HeadracePartitionsUnderReplicated
        expr: max(headrace_partitions_under_replicated) > 0
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "{{ $value }} partitions have a replica out of sync."}
      - alert: HeadraceIsrFlapping
        expr: sum(increase(headrace_isr_changes_total{change="left"}[5m])) > 0
        for: 30m
        labels: {severity: warning}
        annotations: {summary: "Replicas have kept falling out of sync for half an hour."}
      - alert: HeadraceUncleanElection
        expr: sum(increase(headrace_elections_total{kind="unclean"}[15m])) > 0
        labels: {severity: critical}
        annotations: {summary: "A replica that was out of sync has been elected, so records may be lost."}

  - name: disks
    rules:
      - alert: HeadraceDiskFailed
        expr: headrace_disk_failed == 1
        for: 30s
        labels: {severity: critical}
        annotations: {summary: "{{ $labels.instance }} cannot write to its disk."}
      - alert: HeadraceDiskNearlyFull
        expr: headrace_disk_free_bytes / headrace_disk_size_bytes < 0.15
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "The disk of {{ $labels.instance }} has {{ $value | humanizePercentage }} left."}
      - alert: HeadraceCompactionFailing
        expr: headrace_cleaner_uncleanable > 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.instance }} cannot compact {{ $value }} replicas."}

  - name: clients
    rules:
      - alert: HeadraceProduceFailing
        expr: |
          sum by (error) (rate(headrace_request_errors_total{api="Produce"}[2m]))
            / scalar(sum(rate(headrace_request_duration_seconds_count{api="Produce"}[2m]))) > 0.05
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "{{ $value | humanizePercentage }} of Produce requests get {{ $labels.error }}."}
      - alert: HeadraceProduceSlow
        expr: histogram_quantile(0.99, rate(headrace_request_duration_seconds_bucket{api="Produce"}[5m])) > 1
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "1% of Produce requests at {{ $labels.instance }} take over a second."}
      - alert: HeadraceTenantThrottled
        expr: sum by (tenant, quota, scope) (rate(headrace_tenant_throttled_seconds_total[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "Clients of {{ $labels.tenant }} are held back by the {{ $labels.scope }}'s {{ $labels.quota }}."}
      - alert: HeadraceGroupFallingBehind
        expr: |
          max by (tenant, group, topic) (headrace_group_lag) > 10000
            and max by (tenant, group, topic) (deriv(headrace_group_lag[10m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "{{ $labels.group }} is {{ $value }} records behind in {{ $labels.topic }}, and losing."}
      - alert: HeadraceTransactionOld
        expr: max(headrace_transactions_oldest_age_seconds) > 300
        for: 1m
        labels: {severity: warning}
        annotations: {summary: "A transaction has held back read_committed consumers for {{ $value | humanizeDuration }}."}

  - name: monitor
    rules:
      - alert: HeadraceCanaryLoss
        expr: increase(headrace_canary_lost_total{role="data-plane"}[15m]) > 0
        labels: {severity: critical}
        annotations: {summary: "An acknowledged record of the canary is gone from broker {{ $labels.node }}."}
      - alert: HeadraceCanaryFailing
        expr: sum by (role, node) (rate(headrace_canary_probes_total{outcome="failed"}[2m])) > 0.05
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "The canary keeps failing at the {{ $labels.role }} {{ $labels.node }}."}
      - alert: HeadraceBrokerDemoted
        expr: max by (broker) (headrace_broker_demoted) == 1
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "Broker {{ $labels.broker }} is slow, and has lost its leaderships."}
