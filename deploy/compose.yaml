# The pages, a DICOM node, a worker and PostgreSQL. The variables come from deploy/.env.
name: candidscan

x-confined: &confined
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  ulimits: {core: 0}  # a core dump would hold patients' names
  logging: {driver: json-file, options: {max-size: 50m}}

x-candidscan: &candidscan
  <<: *confined
  build: {context: .., dockerfile: deploy/Containerfile}
  init: true
  stop_grace_period: 1m
  depends_on:
    database: {condition: service_healthy}
  volumes:
    - data:/var/lib/candidscan
    - /tmp  # large uploads pass through it, so it is on disk
  environment:
    CANDIDSCAN_DATABASE_URL: postgresql://candidscan@database/candidscan
    PGPASSWORD: ${POSTGRES_PASSWORD:?Set it in deploy/.env}
    CANDIDSCAN_WORKERS: "0"
    CANDIDSCAN_PUBLIC_URL: ${CANDIDSCAN_PUBLIC_URL:-}
    CANDIDSCAN_METRICS_TOKEN: ${CANDIDSCAN_METRICS_TOKEN:-}
    CANDIDSCAN_KEY_FILE: ${CANDIDSCAN_KEY_FILE:-}
    # The host's proxy does not appear as 127.0.0.1 in here. No other machine reaches the port.
    FORWARDED_ALLOW_IPS: "*"

services:
  serve:
    <<: *candidscan
    ports: ["127.0.0.1:8501:8501"]

  receive:
    <<: *candidscan
    command: [receive, --host, 0.0.0.0, --port, "11112", --allow, "${PACS_AE_TITLE:-PACS}"]
    ports: ["${DICOM_ADDRESS:-127.0.0.1}:11112:11112"]
    healthcheck:
      test: [CMD, python, -m, pynetdicom, echoscu, -aet, "${PACS_AE_TITLE:-PACS}", -aec, CANDIDSCAN,
             127.0.0.1, "11112"]
      interval: 1m
      start_period: 2m

  worker:
    <<: *candidscan
    command: [worker, --count, "${WORKER_COUNT:-1}"]
    healthcheck: {disable: true}  # it has no port; serve turns unhealthy when no worker is alive

  database:
    <<: *confined
    image: postgres:15-bookworm
    user: postgres
    environment:
      POSTGRES_USER: candidscan
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set it in deploy/.env}
    volumes: ["database:/var/lib/postgresql/data"]
    tmpfs: [/tmp, "/var/run/postgresql:mode=1777"]
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, candidscan]
      interval: 5s
      start_period: 1m

volumes:
  data:
  database:
