# Two servers on one PostgreSQL. Put principals.json, server.crt and server.key in deploy/settings, readable by the user 10001, and run:
#   POSTGRES_PASSWORD=... docker compose -f deploy/compose.yml up

x-server: &server
  build:
    context: ..
    dockerfile: deploy/Dockerfile
  command: >
    serve --listen 0.0.0.0:4566 --scheduler --auth /etc/gluestore/principals.json --keys /etc/gluestore/keys
    --tls-cert /etc/gluestore/server.crt --tls-key /etc/gluestore/server.key
  environment:
    GLUESTORE_STORE: postgres://gluestore@postgres/catalog
    PGPASSWORD: ${POSTGRES_PASSWORD:?choose a password}
  volumes:
    - ./settings:/etc/gluestore:ro
  depends_on:
    postgres:
      condition: service_healthy
  restart: unless-stopped
  stop_grace_period: 130s

services:
  postgres:
    image: postgres:18
    environment:
      POSTGRES_USER: gluestore
      POSTGRES_DB: catalog
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?choose a password}
    volumes:
      - postgres:/var/lib/postgresql
    healthcheck:
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, gluestore, --dbname, catalog]
      interval: 2s
      retries: 30
    restart: unless-stopped

  first:
    <<: *server
    ports: ["4566:4566"]

  second:
    <<: *server
    ports: ["4567:4566"]

volumes:
  postgres:
