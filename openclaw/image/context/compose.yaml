# OpenClaw on its own, with no Calciforge daemon: docker compose up --build
# Then open http://localhost:18789. Variables for it go in a .env file beside this one.
services:
  openclaw:
    container_name: openclaw
    build:
      context: .
      args:
        BASE_IMAGE: ${BASE_IMAGE:-docker.io/library/node:26-trixie-slim}
    env_file:
      - path: .env
        required: false
    ports:
      - 127.0.0.1:${OPENCLAW_PORT:-18789}:18789
    extra_hosts:
      - host.docker.internal:host-gateway
    volumes:
      - data:/data
      - linuxbrew:/home/linuxbrew
    restart: unless-stopped
    cap_drop: [ALL]
    security_opt: [no-new-privileges]
    mem_limit: 4g
    pids_limit: 1024
    shm_size: 512m
    stop_grace_period: 30s
    healthcheck:
      start_interval: 2s

volumes:
  data:
  linuxbrew:
