# The principal of this access key needs gluestore:ReadMetrics, and nothing else.
rule_files: [alerts.yml]
scrape_configs:
  - job_name: gluestore
    scheme: https
    basic_auth:
      username: prometheus
      password_file: /etc/prometheus/gluestore-secret-key
    static_configs:
      - targets: ["first:4566", "second:4566"]
