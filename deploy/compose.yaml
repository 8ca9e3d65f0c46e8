# NATS and Underpin's services. See docs/deployment.md.
name: underpin

x-service: &service
  image: underpin
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  restart: unless-stopped
  depends_on: [nats]
  environment:
    UNDERPIN_NATS_URL: nats://nats:4222
    UNDERPIN_KEY: ${UNDERPIN_KEY:?make one with `underpin key generate`, and keep it safe}

services:
  nats:
    image: ${NATS_IMAGE:-nats:2.11-alpine}
    command: [--config, /etc/nats/underpin.conf]
    restart: unless-stopped
    ports: ["127.0.0.1:4222:4222"]
    volumes:
      - ./nats.conf:/etc/nats/underpin.conf:ro
      - journal:/data

  planner:
    <<: *service
    command: [serve, planner]

  state-store:
    <<: *service
    command: [serve, state-store]

  ipam:
    <<: *service
    command: [serve, ipam]

  proxmox-executor:
    <<: *service
    command: [serve, proxmox-executor]

  vcd-executor:
    <<: *service
    command: [serve, vcd-executor]

  local-executor:
    <<: *service
    command: [serve, local-executor]

volumes:
  journal:
