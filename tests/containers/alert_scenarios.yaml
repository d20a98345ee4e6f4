# For `promtool test rules`. A value is one minute: `0x29 1x30` is 0 for half an hour and then 1.
rule_files: [../../docker/prometheus/alerts.yaml]
evaluation_interval: 30s

tests:
  - name: All is well for half an hour, and then all goes wrong
    interval: 1m
    input_series:
      - {series: 'up{job="headrace", instance="a"}', values: 1x29 0x40}
      - {series: 'up{job="other", instance="b"}', values: 0x70}
      - {series: 'headrace_ready{instance="b"}', values: 1x29 0x40}
      - {series: 'headrace_nodes{role="gateway", state="live"}', values: 2x29 0x40}
      - {series: 'headrace_nodes{role="gateway", state="fenced"}', values: 0x29 2x40}
      - {series: 'headrace_nodes{role="txn-coordinator", state="live"}', values: 0x70} # It never had any.
      - {series: 'headrace_nodes{role="txn-coordinator", state="fenced"}', values: 0x70}
      - {series: 'headrace_event_loop_delay_seconds_bucket{instance="b", le="0.01"}', values: 0+240x29 6960x40}
      - {series: 'headrace_event_loop_delay_seconds_bucket{instance="b", le="0.5"}', values: 0+240x70}
      - {series: 'headrace_event_loop_delay_seconds_bucket{instance="b", le="+Inf"}', values: 0+240x70}
      - {series: 'headrace_quorum_is_leader{instance="a"}', values: 0x70}
      - {series: 'headrace_quorum_is_leader{instance="b"}', values: 1x29 0x40}
      - {series: 'headrace_quorum_voter_silence_seconds{voter="101"}', values: 0.1x29 30+60x40}
      - {series: 'headrace_metadata_offset{instance="a"}', values: 10+10x70}
      - {series: 'headrace_metadata_offset{instance="b"}', values: 8+10x29 298x40}
      - {series: headrace_partitions_offline, values: 0x29 1x40}
      - {series: headrace_partitions_under_min_isr, values: 0x29 1x40}
      - {series: headrace_partitions_under_replicated, values: 0x29 1x40}
      - {series: 'headrace_isr_changes_total{change="left"}', values: 7x29 8+1x40}
      - {series: 'headrace_elections_total{kind="clean"}', values: 0+1x70}
      - {series: 'headrace_elections_total{kind="unclean"}', values: 0x59 1x10}
      - {series: 'headrace_disk_failed{instance="b"}', values: 0x29 1x40}
      - {series: 'headrace_disk_free_bytes{instance="b"}', values: 16x29 14x40}
      - {series: 'headrace_disk_size_bytes{instance="b"}', values: 100x70}
      - {series: 'headrace_cleaner_uncleanable{instance="b"}', values: 0x29 1x40}
      - {series: 'headrace_request_errors_total{api="Produce", error="NOT_ENOUGH_REPLICAS"}', values: 0+4x29 122+6x40}
      - {series: 'headrace_request_duration_seconds_count{api="Produce", instance="b"}', values: 0+100x70}
      - {series: 'headrace_request_duration_seconds_bucket{api="Produce", instance="b", le="1"}', values: 0+100x29 2995+95x40}
      - {series: 'headrace_request_duration_seconds_bucket{api="Produce", instance="b", le="5"}', values: 0+100x70}
      - {series: 'headrace_request_duration_seconds_bucket{api="Produce", instance="b", le="+Inf"}', values: 0+100x70}
      - {series: 'headrace_group_lag{tenant="t", group="losing", topic="orders"}', values: 0+100x29 20000+100x40}
      - {series: 'headrace_group_lag{tenant="t", group="gaining", topic="orders"}', values: 90000-100x70}
      - {series: 'headrace_canary_lost_total{role="data-plane", node="1"}', values: 0x59 1x10}
      - {series: 'headrace_canary_probes_total{role="gateway", node="201", outcome="failed"}', values: 0+1x29 60+30x40}
      - {series: 'headrace_broker_demoted{broker="2"}', values: 0x10 1 1 0x16 1x40}
      - {series: headrace_transactions_oldest_age_seconds, values: 50x29 60+60x40}
      - {series: 'headrace_tenant_throttled_seconds_total{tenant="t", quota="producer_byte_rate", scope="tenant"}', values: 0+1x29 60+30x40}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[29m])', eval_time: 29m, exp_samples: []}
      - expr: count without (alertstate, severity) (ALERTS{alertstate="firing"})
        eval_time: 65m
        exp_samples:
          - {value: 1, labels: '{alertname="HeadraceProcessDown", job="headrace", instance="a"}'}
          - {value: 1, labels: '{alertname="HeadraceProcessNotReady", instance="b"}'}
          - {value: 1, labels: '{alertname="HeadraceNodeFenced", role="gateway"}'}
          - {value: 1, labels: '{alertname="HeadraceRoleLost", role="gateway"}'}
          - {value: 1, labels: '{alertname="HeadraceEventLoopSlow", instance="b"}'}
          - {value: 1, labels: '{alertname="HeadraceQuorumLeaderless"}'}
          - {value: 1, labels: '{alertname="HeadraceVoterSilent", voter="101"}'}
          - {value: 1, labels: '{alertname="HeadraceMetadataStale", instance="b"}'}
          - {value: 1, labels: '{alertname="HeadracePartitionsOffline"}'}
          - {value: 1, labels: '{alertname="HeadracePartitionsBelowMinIsr"}'}
          - {value: 1, labels: '{alertname="HeadracePartitionsUnderReplicated"}'}
          - {value: 1, labels: '{alertname="HeadraceIsrFlapping"}'}
          - {value: 1, labels: '{alertname="HeadraceUncleanElection"}'}
          - {value: 1, labels: '{alertname="HeadraceDiskFailed", instance="b"}'}
          - {value: 1, labels: '{alertname="HeadraceDiskNearlyFull", instance="b"}'}
          - {value: 1, labels: '{alertname="HeadraceCompactionFailing", instance="b"}'}
          - {value: 1, labels: '{alertname="HeadraceProduceFailing", error="NOT_ENOUGH_REPLICAS"}'}
          - {value: 1, labels: '{alertname="HeadraceProduceSlow", api="Produce", instance="b"}'}
          - {value: 1, labels: '{alertname="HeadraceGroupFallingBehind", tenant="t", group="losing", topic="orders"}'}
          - {value: 1, labels: '{alertname="HeadraceTransactionOld"}'}
          - {value: 1, labels: '{alertname="HeadraceCanaryLoss", role="data-plane", node="1"}'}
          - {value: 1, labels: '{alertname="HeadraceCanaryFailing", role="gateway", node="201"}'}
          - {value: 1, labels: '{alertname="HeadraceBrokerDemoted", broker="2"}'}
          - {value: 1, labels: '{alertname="HeadraceTenantThrottled", tenant="t", quota="producer_byte_rate", scope="tenant"}'}

  - name: The restart of a broker and of the leading controller wakes nobody
    interval: 1m
    input_series:
      - {series: 'up{job="headrace", instance="a"}', values: 1x9 0 1x40}
      - {series: 'headrace_ready{instance="a"}', values: 1x9 stale 0 0 1x38}
      - {series: 'headrace_nodes{role="data-plane", state="live"}', values: 3x9 2 2 2 3x38}
      - {series: 'headrace_nodes{role="data-plane", state="fenced"}', values: 0x9 1 1 1 0x38}
      - {series: 'headrace_quorum_is_leader{instance="b"}', values: 1x9 stale 0x40}
      - {series: 'headrace_quorum_is_leader{instance="c"}', values: 0x9 1x41}
      - {series: 'headrace_quorum_voter_silence_seconds{voter="101"}', values: 0x9 30 0.1x40}
      - {series: headrace_partitions_under_replicated, values: 0x9 40x5 0x35}
      - {series: 'headrace_isr_changes_total{change="left"}', values: 0x9 40x41}
      - {series: 'headrace_request_errors_total{api="Produce", error="NOT_LEADER_OR_FOLLOWER"}', values: 0x9 50x41}
      - {series: 'headrace_request_duration_seconds_count{api="Produce"}', values: 0+100x51}
    promql_expr_test:
      - {expr: 'count_over_time(ALERTS{alertstate="firing"}[50m])', eval_time: 50m, exp_samples: []}

  - name: With every controller gone, nothing reports that there is no leader
    interval: 1m
    input_series:
      - {series: 'headrace_quorum_is_leader{instance="a"}', values: 1 1 stale}
    alert_rule_test:
      - alertname: HeadraceQuorumLeaderless
        eval_time: 3m
        exp_alerts:
          - {exp_labels: {severity: critical}, exp_annotations: {summary: No controller leads.}}
