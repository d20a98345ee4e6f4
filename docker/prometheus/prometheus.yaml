global:
  scrape_interval: 10s
  evaluation_interval: 10s

rule_files: [alerts.yaml]

scrape_configs:
  - job_name: headrace
    static_configs:
      - targets:
          - controller-1:19094
          - controller-2:19094
          - controller-3:19094
          - data-plane-1:19094
          - data-plane-2:19094
          - data-plane-3:19094
          - group-coordinator-1:19094
          - group-coordinator-2:19094
          - txn-coordinator-1:19094
          - txn-coordinator-2:19094
          - gateway-1:19094
          - gateway-2:19094
          - operations-1:19094
