# Two replicas that share their cache and limits through Redis.
#   SERPER_API_KEY=... AGENT_KEY=... docker compose -f docs/deploy/compose.yaml up --build
name: serpgate

services:
  serpgate:
    build: ../..
    deploy:
      replicas: 2
    # Agents on this network use http://serpgate:8080, which resolves to both replicas.
    ports:
      - 127.0.0.1:8080-8081:8080
    environment:
      SERPER_API_KEY: ${SERPER_API_KEY:?set it to your Serper key}
      AGENT_KEY: ${AGENT_KEY:?set it to a key from serpgate key new}
    volumes:
      # Folders, not files: a mounted file stops following an editor that replaces it.
      - ./config:/app/config:ro
      - ../../policies:/app/policies:ro
    networks: [default, backend]
    read_only: true
    cap_drop: [ALL]
    stop_grace_period: 90s
    restart: unless-stopped
    depends_on: [redis]

  redis:
    image: redis:7.4-alpine
    # Cached replies expire sooner than daily counts, so they are evicted first.
    command: [redis-server, --appendonly, "yes", --maxmemory, 256mb, --maxmemory-policy, volatile-ttl]
    volumes:
      - redis:/data
    networks: [backend]
    restart: unless-stopped

networks:
  # Redis holds unfiltered replies, so agents must not be able to reach it.
  backend:
    internal: true

volumes:
  redis:
