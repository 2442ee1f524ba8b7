# The scaled-out installation on one host. docs/deploying.md shows how to make the three secrets.
name: longthread

x-longthread: &longthread
  build:
    context: .
    args:
      EXTRAS: ${EXTRAS:-postgres}
  restart: unless-stopped
  init: true
  stop_grace_period: 20s
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  env_file: .env
  environment:
    LONGTHREAD_DATABASE_URL: ${LONGTHREAD_DATABASE_URL:-postgresql://longthread:${POSTGRES_PASSWORD:?set it in .env}@postgres:5432/longthread}
    LONGTHREAD_QDRANT_URL: ${LONGTHREAD_QDRANT_URL:-http://qdrant:6333}
    LONGTHREAD_QDRANT_API_KEY: ${LONGTHREAD_QDRANT_API_KEY:-${QDRANT_API_KEY:?set it in .env}}
    LONGTHREAD_API_KEY: ${LONGTHREAD_API_KEY:?set it in .env}
  volumes:
    - models:/cache
  depends_on:
    postgres: { condition: service_healthy }
    qdrant: { condition: service_healthy }

services:
  api:
    <<: *longthread
    command: [serve, --host, 0.0.0.0, --port, "8765", --no-worker]
    ports:
      - 127.0.0.1:8765:8765

  worker:
    <<: *longthread
    command: [worker, --metrics-host, 0.0.0.0, --metrics-port, "9765"]
    healthcheck:
      test: [CMD, python, -c, "import urllib.request as r; r.urlopen('http://127.0.0.1:9765/metrics')"]
      interval: 10s
      timeout: 10s
      start_period: 1m

  postgres:
    image: postgres:15.14-bookworm
    restart: unless-stopped
    shm_size: 256mb
    command: [postgres, -c, max_connections=300]
    environment:
      POSTGRES_USER: longthread
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?set it in .env}
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      test: [CMD, pg_isready, -q, -h, 127.0.0.1, -U, longthread]
      interval: 5s
      retries: 12

  qdrant:
    image: qdrant/qdrant:v1.19.0
    restart: unless-stopped
    environment:
      QDRANT__SERVICE__API_KEY: ${QDRANT_API_KEY:?set it in .env}
      QDRANT__TELEMETRY_DISABLED: "true"
    volumes:
      - qdrant:/qdrant/storage
    healthcheck:
      test: [CMD, bash, -c, ": < /dev/tcp/127.0.0.1/6333"] # the image has no HTTP client
      interval: 5s
      retries: 12

volumes:
  models:
  postgres:
  qdrant:
