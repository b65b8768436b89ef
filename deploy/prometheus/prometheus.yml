global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

alerting:
  alertmanagers:
    - static_configs:
        - targets: ["alertmanager:9093"]

scrape_configs:
  # The rules rely on this name.
  - job_name: firstfault
    static_configs:
      - targets: ["server:8470"]
    # The name has one address for each replica.
    dns_sd_configs:
      - {names: [worker], type: A, port: 8470}
