# Set the chain in dispatcher.toml, and the variables below in .env. Every port is published on loopback only.
x-member: &member
  build: {context: ../.., dockerfile: deploy/Dockerfile}
  restart: unless-stopped
  stop_grace_period: 30s
  configs:
    - {source: dispatcher, target: /etc/dispatcher/dispatcher.toml}
  environment:
    CLUSTER_SECRET: ${CLUSTER_SECRET:?set it in .env}
    NODE_URL: ${NODE_URL:?set it in .env}
    SENDER_KEY: ${SENDER_KEY:?set it in .env}
    APP_TOKEN: ${APP_TOKEN:?set it in .env}

services:
  a:
    <<: *member
    hostname: a
    volumes: ["a:/var/lib/dispatcher"]
    ports: ["127.0.0.1:8545:8545", "127.0.0.1:9545:9545", "127.0.0.1:4222:4222"]
  b:
    <<: *member
    hostname: b
    volumes: ["b:/var/lib/dispatcher"]
    ports: ["127.0.0.1:8555:8545", "127.0.0.1:9555:9545", "127.0.0.1:4223:4222"]
  c:
    <<: *member
    hostname: c
    volumes: ["c:/var/lib/dispatcher"]
    ports: ["127.0.0.1:8565:8545", "127.0.0.1:9565:9545", "127.0.0.1:4224:4222"]

  prometheus:
    image: prom/prometheus:v3.5.0
    ports: ["127.0.0.1:9090:9090"]
    volumes: ["prometheus:/prometheus"]
    configs:
      - {source: prometheus, target: /etc/prometheus/prometheus.yml}
      - {source: alerts, target: /etc/prometheus/alerts.yml}

  grafana:
    image: grafana/grafana:12.1.0
    ports: ["127.0.0.1:3000:3000"]
    volumes: ["grafana:/var/lib/grafana"]
    environment:
      GF_SECURITY_ADMIN_PASSWORD: ${GRAFANA_PASSWORD:?set it in .env}
      GF_DASHBOARDS_DEFAULT_HOME_DASHBOARD_PATH: /etc/grafana/dashboard.json
    configs:
      - {source: datasource, target: /etc/grafana/provisioning/datasources/prometheus.yml}
      - {source: dashboard, target: /etc/grafana/dashboard.json}

configs:
  dispatcher: {file: dispatcher.toml}
  alerts: {file: ../prometheus/alerts.yml}
  dashboard: {file: ../grafana/dashboard.json}
  prometheus:
    content: |
      global: {scrape_interval: 15s, evaluation_interval: 15s}
      rule_files: [alerts.yml]
      scrape_configs:
        - job_name: dispatcher
          static_configs: [{targets: ["a:9545", "b:9545", "c:9545"]}]
  datasource:
    content: |
      apiVersion: 1
      datasources: [{name: Prometheus, type: prometheus, access: proxy, url: "http://prometheus:9090", isDefault: true}]

volumes: {a: {}, b: {}, c: {}, prometheus: {}, grafana: {}}
