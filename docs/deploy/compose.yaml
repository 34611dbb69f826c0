# Two replicas that share their cache, limits and budgets through Redis, and one history in PostgreSQL.
#   SERPER_API_KEY=... AGENT_KEY=... DATABASE_PASSWORD=... docker compose -f docs/deploy/compose.yaml up --build
name: serpgate

services:
  serpgate:
    build: ../..
    deploy:
      replicas: 2
    # Agents use http://serpgate:8080, which resolves to both replicas.
    ports:
      - 127.0.0.1:8080-8081:8080
    environment:
      SERPER_API_KEY: ${SERPER_API_KEY:?set it to your Serper key}
      AGENT_KEY: ${AGENT_KEY:?set it to a key from serpgate key new}
      HISTORY_URL: postgresql://serpgate:${DATABASE_PASSWORD:?set it to letters and digits}@postgres/serpgate
    volumes:
      # Folders, not files: a mounted file stops following an editor that replaces it.
      - ./config:/app/config:ro
      - ../../policies:/app/policies:ro
      # A volume for each replica. Records wait here while PostgreSQL is away.
      - /app/state
    networks: [default, agents, backend]
    read_only: true
    cap_drop: [ALL]
    # The reader's workers count too.
    mem_limit: 2g
    stop_grace_period: 130s
    restart: unless-stopped
    depends_on: [redis, postgres]

  redis:
    image: redis:7.4-alpine
    # Cached replies expire sooner than daily counts, so they are evicted first.
    command: [redis-server, --appendonly, "yes", --maxmemory, 256mb, --maxmemory-policy, volatile-ttl]
    volumes:
      - redis:/data
    networks: [backend]
    restart: unless-stopped

  postgres:
    image: postgres:17-alpine
    environment:
      POSTGRES_USER: serpgate
      POSTGRES_PASSWORD: ${DATABASE_PASSWORD}
    volumes:
      - postgres:/var/lib/postgresql/data
    networks: [backend]
    restart: unless-stopped

networks:
  # Put agents on this network alone: the gateway is then their only way out.
  agents:
    internal: true
  # Redis holds unfiltered replies, and PostgreSQL the history, so agents must reach neither.
  backend:
    internal: true

volumes:
  redis:
  postgres:
