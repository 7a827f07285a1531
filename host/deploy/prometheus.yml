# An example config for Prometheus. Put the host's MODESWARM_TOKEN, and nothing else, into the file modeswarm-token.
rule_files: [alerts.yml]
scrape_configs:
  - job_name: modeswarm
    authorization:
      credentials_file: modeswarm-token
    static_configs:
      - targets: ["127.0.0.1:8765"]
