# Put POSTGRES_PASSWORD, REDIS_PASSWORD and any SEGBOARD_* or AWS_* setting in .env, then:
#   docker compose up --build --detach --scale worker=4
name: segboard

x-segboard: &segboard
  image: segboard
  pull_policy: never
  restart: unless-stopped
  init: true
  stop_grace_period: 20s
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  env_file:
    - path: .env
      required: false
  environment:
    SEGBOARD_DATABASE_URL: postgresql://segboard:${POSTGRES_PASSWORD:?set it in .env}@postgres/segboard
    SEGBOARD_BROKER_URL: redis://:${REDIS_PASSWORD:?set it in .env}@redis:6379/0
    SEGBOARD_STORAGE_URL: ${SEGBOARD_STORAGE_URL:-/data/files}
    SEGBOARD_WORKER_PROCESSES: ${SEGBOARD_WORKER_PROCESSES:-1}
    # The port is published on the host's loopback, so only a proxy there can reach it. Its requests
    # come from the containers' own network, and no visitor has an address in that one.
    SEGBOARD_TRUSTED_PROXIES: ${SEGBOARD_TRUSTED_PROXIES:-${CONTAINER_SUBNET:-10.213.77.0/24}}
  volumes:
    - data:/data
  depends_on:
    migrate:
      condition: service_completed_successfully
    redis:
      condition: service_healthy

services:
  migrate:
    <<: *segboard
    build: .
    command: [migrate]
    restart: "no"
    depends_on:
      postgres:
        condition: service_healthy

  web:
    <<: *segboard
    command: [serve, --host, 0.0.0.0, --port, "8000", --processes, "${WEB_PROCESSES:-2}"]
    ports:
      - 127.0.0.1:${WEB_PORT:-8000}:8000
    healthcheck:
      test:
        - CMD
        - python
        - -c
        - import urllib.request; urllib.request.urlopen('http://127.0.0.1:8000/readyz')
      interval: 15s
      start_period: 30s

  worker:
    <<: *segboard
    command: [worker]
    healthcheck:
      test: [CMD, segboard, worker, --check]
      interval: 60s
      start_period: 60s

  postgres:
    image: postgres:17
    restart: unless-stopped
    command: [postgres, -c, max_connections=200]
    environment:
      POSTGRES_USER: segboard
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, segboard]
      interval: 5s
      start_period: 60s

  # It holds nothing that must be kept.
  redis:
    image: redis:7
    restart: unless-stopped
    command: [redis-server, --save, "", --requirepass, "${REDIS_PASSWORD:?set it in .env}"]
    environment:
      REDISCLI_AUTH: ${REDIS_PASSWORD:?set it in .env}
    healthcheck:
      test: [CMD-SHELL, redis-cli ping | grep -q PONG]
      interval: 5s

networks:
  default:
    ipam:
      config:
        - subnet: ${CONTAINER_SUBNET:-10.213.77.0/24}

volumes:
  data:
  database:
