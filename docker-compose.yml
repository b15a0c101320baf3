# PostgreSQL, the API and training workers. docs/deployment.md has the first steps.
x-runcast: &runcast
  build: .
  init: true
  restart: unless-stopped
  stop_grace_period: 1m
  environment:
    RUNCAST_DATABASE_URL: postgresql+psycopg://runcast@db/runcast
    # Kept out of the URL, where some characters would need escaping.
    PGPASSWORD: &password ${POSTGRES_PASSWORD:?set it in .env, to a long random value}
  depends_on:
    db:
      condition: service_healthy

services:
  db:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: runcast
      POSTGRES_DB: runcast
      POSTGRES_PASSWORD: *password
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      # Over TCP: while the image first sets itself up, it answers on the Unix socket alone.
      test: ["CMD", "pg_isready", "--host", "127.0.0.1", "--username", "runcast"]
      interval: 2s
      retries: 60

  api:
    <<: *runcast
    command: ["runcast", "serve", "--host", "0.0.0.0", "--port", "8000", "--no-worker"]
    ports:
      - "${API_ADDRESS:-127.0.0.1:8000}:8000"

  worker:
    <<: *runcast
    command: ["runcast", "worker"]
    healthcheck:
      # The image's check asks the API, which a worker does not serve.
      disable: true

  # Optional: docker compose --profile watch up. docs/guides/watch.md has its settings.
  watch:
    profiles: [watch]
    build:
      context: .
      args:
        EXTRAS: cloud
    init: true
    restart: unless-stopped
    command: ["runcast", "watch", "${WATCH_SOURCE:-/logs}"]
    environment:
      RUNCAST_URL: http://api:8000
      RUNCAST_API_KEY: ${WATCH_API_KEY:-}
      # Passed on only where they are set.
      AWS_ACCESS_KEY_ID:
      AWS_SECRET_ACCESS_KEY:
      AWS_SESSION_TOKEN:
      AWS_DEFAULT_REGION:
      AWS_ENDPOINT_URL:
    # Spark lets only a log's owner and group read it.
    group_add: ["${WATCH_GROUP:-10001}"]
    volumes:
      - ${WATCH_FOLDER:-./spark-events}:/logs:ro
      - watch:/data
    depends_on: [api]
    healthcheck:
      disable: true

volumes:
  watch:
  database:
