global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yml]

scrape_configs:
  # List every member's admin.listen. A sender is reported by its owner alone.
  - job_name: dispatcher
    static_configs:
      - targets: ["127.0.0.1:9545"]
