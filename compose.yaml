# The service with PostgreSQL. It does not start until it has an API key, so make one first:
#
#   docker compose build
#   KEY=$(docker compose run --rm -T copilot keys create --organization default)
#   docker compose up --wait
name: workflow-copilot

services:
  copilot:
    build: .
    environment:
      WORKFLOW_COPILOT_DATABASE: postgresql://copilot@postgres/copilot
      PGPASSWORD: &password ${POSTGRES_PASSWORD:-copilot}
      # Passed on from your shell or from .env, if they are set there.
      ANTHROPIC_API_KEY:
      ANTHROPIC_BASE_URL:
      SKYVERN_API_KEY:
      WORKFLOW_COPILOT_ENCRYPTION_KEY: # Needed to store an organization's Skyvern key.
      WORKFLOW_COPILOT_MODEL:
      WORKFLOW_COPILOT_SKYVERN_URL:
    ports:
      - 127.0.0.1:50051:50051 # Plain text, so for this machine only.
    depends_on:
      postgres:
        condition: service_healthy
    read_only: true
    cap_drop: [ALL]
    security_opt: [no-new-privileges:true]
    stop_grace_period: 20s
    restart: unless-stopped

  postgres: # It publishes no port: only the service can reach it.
    image: postgres:17-alpine
    environment:
      POSTGRES_USER: copilot
      POSTGRES_PASSWORD: *password
    volumes:
      - postgres:/var/lib/postgresql/data
    healthcheck:
      # Over TCP, since the first start's temporary server answers on the Unix socket.
      test: [CMD, pg_isready, --host=127.0.0.1, --username=copilot]
      interval: 2s
      retries: 30
    restart: unless-stopped

volumes:
  postgres:
