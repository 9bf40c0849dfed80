# Two servers behind HAProxy, with their verdicts in Redis. From the repository's root:
#   ULIMI_TOKEN=... docker compose -f deploy/compose.yaml up --build
name: ulimi

x-server: &server
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  environment:
    ULIMI_TOKEN: ${ULIMI_TOKEN:?set it to a long random secret}
    ULIMI_STORE: redis://redis:6379/0
    ULIMI_AUDIOSOCKET: "9092"
    ULIMI_ALLOW_PEER: 172.29.92.0/24  # this file's own network, where HAProxy is
    # These are passed on from your shell, where it sets them.
    ULIMI_LANGUAGES:
    ULIMI_MIN_PROBABILITY:
    ULIMI_ALLOW_HOST:
    ULIMI_WEBHOOK:
    ULIMI_TWILIO_URL:
    TWILIO_AUTH_TOKEN:
  read_only: true
  tmpfs: [/tmp]
  cap_drop: [ALL]
  stop_grace_period: 30s  # the drain takes up to 28 s, and Docker's default is 10
  restart: unless-stopped
  depends_on:
    redis:
      condition: service_healthy

services:
  server1: *server
  server2: *server

  redis:
    image: redis:7-alpine
    healthcheck:
      test: [CMD, redis-cli, ping]
      interval: 5s
    restart: unless-stopped

  balancer:
    image: haproxy:lts-alpine
    volumes:
      - ./haproxy.cfg:/usr/local/etc/haproxy/haproxy.cfg:ro
    # AudioSocket has no authentication, and HTTP here has no TLS. Publish them only where your exchange can reach.
    ports:
      - 127.0.0.1:8000:8000
      - 127.0.0.1:9092:9092
    restart: unless-stopped

networks:
  default:
    ipam:
      config:
        - subnet: 172.29.92.0/24
