# NATS and Underpin's services. In this folder: docker compose up --build --wait
# The variables and profiles are explained in docs/operations.md.
name: underpin

x-confined: &confined
  user: "65532:65532"
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  logging:
    driver: json-file
    options: { max-size: 20m, max-file: "5" }

x-underpin: &underpin
  <<: *confined
  image: ${UNDERPIN_IMAGE:-underpin}
  # It is built here. A registry's image of that name would be somebody else's.
  pull_policy: never

x-service: &service
  <<: *underpin
  restart: unless-stopped
  depends_on:
    nats: { condition: service_healthy }
    nats-2: { condition: service_started, required: false }
    nats-3: { condition: service_started, required: false }
  # SIGTERM lets jobs finish, and a clone can take minutes. One that is cut short is taken over.
  stop_grace_period: 5m
  # Holds the state store's view, so each replica has its own.
  tmpfs: ["/tmp:mode=1777"]
  healthcheck:
    test: [CMD, /usr/local/bin/underpin, health]
    interval: 5s
    timeout: 10s
    start_period: 5m
  environment: &environment
    UNDERPIN_NATS_URL: tls://nats:4222${UNDERPIN_CLUSTER:+,tls://nats-2:4222,tls://nats-3:4222}
    UNDERPIN_NATS_REPLICAS: ${UNDERPIN_CLUSTER:+3}
    UNDERPIN_NATS_CA: /run/underpin/ca.pem
    UNDERPIN_NATS_LOGIN_FILE: /run/underpin/nats-login
    UNDERPIN_KEY_FILE: /run/underpin/key
    UNDERPIN_MONITOR_ADDRESS: 0.0.0.0:9464
    UNDERPIN_LOG_FORMAT: json
    UNDERPIN_LOG: ${UNDERPIN_LOG:-}
    UNDERPIN_LEASE_SECONDS: ${UNDERPIN_LEASE_SECONDS:-}
    UNDERPIN_SWEEP_SECONDS: ${UNDERPIN_SWEEP_SECONDS:-}
    OTEL_EXPORTER_OTLP_ENDPOINT: ${UNDERPIN_TRACES_TO:-}

x-nats: &nats
  <<: *confined
  image: ${NATS_IMAGE:-nats:2.15-alpine}
  restart: unless-stopped
  depends_on:
    setup: { condition: service_completed_successfully }
  working_dir: /etc/underpin
  entrypoint: [nats-server, --config, "nats${UNDERPIN_CLUSTER:+-cluster}.conf", --store_dir, /data]
  # When these change, `up` starts the servers again, and they read their new users and certificate.
  labels:
    underpin.clients: &clients ${UNDERPIN_CLIENTS:-client}
    underpin.senders: &senders ${UNDERPIN_SENDERS:-events}
    underpin.listeners: &listeners ${UNDERPIN_LISTENERS:-events}
    underpin.optional-users: provider-executor
    underpin.hosts: &hosts nats,nats-2,nats-3${UNDERPIN_HOSTS:+,${UNDERPIN_HOSTS}}
  healthcheck:
    test: [CMD, wget, -q, -O, /dev/null, "http://127.0.0.1:8222/healthz"]
    interval: 3s
    timeout: 10s
    start_period: 5m

x-nats-files:
  - &nats-conf ./nats.conf:/etc/underpin/nats.conf:ro
  - &nats-cluster-conf ./nats-cluster.conf:/etc/underpin/nats-cluster.conf:ro
  - &nats-secrets nats-secrets:/etc/underpin/secrets:ro

services:
  # Makes the secrets that are missing, and exits. Nothing else sees more than its own.
  setup:
    <<: *underpin
    build:
      context: ..
      dockerfile: deploy/Dockerfile
      args: [BUILD_IMAGE, RUNTIME_IMAGE]
    network_mode: none
    working_dir: /var/lib/underpin
    entrypoint: [/usr/local/bin/underpin, setup, secrets, --provider-executor,
                 --clients, *clients, --senders, *senders, --listeners, *listeners,
                 --hosts, *hosts, --gateway-hosts, &gateway-hosts "gateway${UNDERPIN_HOSTS:+,${UNDERPIN_HOSTS}}"]
    volumes:
      - authority-secrets:/var/lib/underpin/secrets/authority
      - clients-secrets:/var/lib/underpin/secrets/clients
      - nats-secrets:/var/lib/underpin/secrets/nats
      - gateway-secrets:/var/lib/underpin/secrets/gateway
      - planner-secrets:/var/lib/underpin/secrets/planner
      - state-store-secrets:/var/lib/underpin/secrets/state-store
      - ipam-secrets:/var/lib/underpin/secrets/ipam
      - proxmox-executor-secrets:/var/lib/underpin/secrets/proxmox-executor
      - vcd-executor-secrets:/var/lib/underpin/secrets/vcd-executor
      - local-executor-secrets:/var/lib/underpin/secrets/local-executor
      - provider-executor-secrets:/var/lib/underpin/secrets/provider-executor
      # Mounted here first, so that NATS need not be root to write to them.
      - journal-1:/var/lib/underpin/journal-1
      - journal-2:/var/lib/underpin/journal-2
      - journal-3:/var/lib/underpin/journal-3

  nats:
    <<: *nats
    command: [--name, nats]
    ports: ["${UNDERPIN_BIND:-127.0.0.1}:${UNDERPIN_NATS_PORT:-4222}:4222"]
    volumes: [*nats-conf, *nats-cluster-conf, *nats-secrets, "journal-1:/data"]

  gateway:
    <<: *service
    # The same binary, beside the git that following a branch needs.
    image: ${UNDERPIN_IMAGE:-underpin}-gateway
    build:
      context: ..
      dockerfile: deploy/Dockerfile
      args: [BUILD_IMAGE, "RUNTIME_IMAGE=${GATEWAY_IMAGE:-buildpack-deps:bookworm-scm}"]
    command: [serve, gateway]
    labels: { underpin.hosts: *gateway-hosts }
    # Several replicas need a range of ports.
    ports: ["${UNDERPIN_GATEWAY_BIND:-127.0.0.1}:${UNDERPIN_GATEWAY_PORT:-8443}:8443"]
    tmpfs: ["/tmp:mode=1777,size=512m"]
    volumes: ["gateway-secrets:/run/underpin:ro"]
    environment:
      <<: *environment
      UNDERPIN_GATEWAY_ADDRESS: 0.0.0.0:8443
      UNDERPIN_GATEWAY_CERTIFICATE: /run/underpin/server.pem
      UNDERPIN_GATEWAY_PRIVATE_KEY: /run/underpin/server-key.pem
      UNDERPIN_GATEWAY_ADMIN_TOKEN_FILE: /run/underpin/admin-token
      UNDERPIN_GATEWAY_BEHIND_PROXY: ${UNDERPIN_GATEWAY_BEHIND_PROXY:-}
      UNDERPIN_GATEWAY_REQUESTS_PER_MINUTE: ${UNDERPIN_GATEWAY_REQUESTS_PER_MINUTE:-}

  planner:
    <<: *service
    command: [serve, planner]
    volumes: ["planner-secrets:/run/underpin:ro"]

  state-store:
    <<: *service
    command: [serve, state-store]
    volumes: ["state-store-secrets:/run/underpin:ro"]

  ipam:
    <<: *service
    command: [serve, ipam]
    volumes: ["ipam-secrets:/run/underpin:ro"]
    env_file: [{ path: "${UNDERPIN_CREDENTIALS:-credentials}/ipam.env", required: false }]

  proxmox-executor:
    <<: *service
    command: [serve, proxmox-executor]
    volumes: ["proxmox-executor-secrets:/run/underpin:ro"]
    env_file: [{ path: "${UNDERPIN_CREDENTIALS:-credentials}/proxmox-executor.env", required: false }]

  vcd-executor:
    <<: *service
    command: [serve, vcd-executor]
    volumes: ["vcd-executor-secrets:/run/underpin:ro"]
    env_file: [{ path: "${UNDERPIN_CREDENTIALS:-credentials}/vcd-executor.env", required: false }]

  local-executor:
    <<: *service
    command: [serve, local-executor]
    volumes: ["local-executor-secrets:/run/underpin:ro"]

  provider-executor:
    <<: *service
    profiles: [providers]
    command: [serve, provider-executor]
    # A provider listens on a socket there.
    tmpfs: ["/tmp:mode=1777,size=512m"]
    volumes: ["provider-executor-secrets:/run/underpin:ro", "${UNDERPIN_PROVIDERS:-./providers}:/providers:ro"]
    environment:
      <<: *environment
      UNDERPIN_MACHINE_FOLDER: /providers
      HOME: /tmp
    env_file: [{ path: "${UNDERPIN_CREDENTIALS:-credentials}/provider-executor.env", required: false }]

  nats-2:
    <<: *nats
    profiles: [cluster]
    command: [--name, nats-2]
    ports: ["${UNDERPIN_BIND:-127.0.0.1}:${UNDERPIN_NATS_PORT_2:-4223}:4222"]
    volumes: [*nats-conf, *nats-cluster-conf, *nats-secrets, "journal-2:/data"]

  nats-3:
    <<: *nats
    profiles: [cluster]
    command: [--name, nats-3]
    ports: ["${UNDERPIN_BIND:-127.0.0.1}:${UNDERPIN_NATS_PORT_3:-4224}:4222"]
    volumes: [*nats-conf, *nats-cluster-conf, *nats-secrets, "journal-3:/data"]

  lab:
    <<: *underpin
    profiles: [lab]
    command: [lab, serve, --world, /world.json, --bind, 0.0.0.0, --port, "8000"]
    # Its control API needs no login, so it stays on loopback whatever UNDERPIN_BIND says.
    ports: ["127.0.0.1:${UNDERPIN_LAB_PORT:-8000}:8000"]
    volumes: ["${UNDERPIN_LAB_WORLD:-../examples/mixed-fleet/world.json}:/world.json:ro"]

  jaeger:
    profiles: [traces]
    image: ${JAEGER_IMAGE:-jaegertracing/jaeger:2.10.0}
    restart: unless-stopped
    ports: ["127.0.0.1:16686:16686", "127.0.0.1:4318:4318"]

volumes:
  authority-secrets:
  clients-secrets:
  nats-secrets:
  gateway-secrets:
  planner-secrets:
  state-store-secrets:
  ipam-secrets:
  proxmox-executor-secrets:
  vcd-executor-secrets:
  local-executor-secrets:
  provider-executor-secrets:
  journal-1:
  journal-2:
  journal-3:
