# One store, its history, the API and two workers on one machine. See docs/deployment.md.
name: counterfoil

x-counterfoil: &counterfoil
  build: {context: ../.., dockerfile: ops/deploy/Dockerfile}
  environment:
    COUNTERFOIL_URL: redis://:${STORE_PASSWORD:?Set it to letters and digits}@store:6379
    COUNTERFOIL_HISTORY: postgresql://counterfoil:${HISTORY_PASSWORD:?Set it to letters and digits}@history/counterfoil
  volumes:
    - ${PROJECT:?Set it to the absolute path of the folder with counterfoil.yaml}:/project:ro
    - files:/var/lib/counterfoil
  depends_on:
    store: {condition: service_healthy}
    history: {condition: service_healthy}
  init: true
  restart: unless-stopped
  stop_grace_period: 45s  # Above workers.drain.

services:
  store:
    image: valkey/valkey:9
    # The script repairs the files after a crash. The image's entry point then gives up root.
    entrypoint: [sh, /etc/start-server.sh, docker-entrypoint.sh]
    command: [valkey-server, /etc/server.conf, --requirepass, "${STORE_PASSWORD}"]
    init: true
    environment:
      REDISCLI_AUTH: ${STORE_PASSWORD}
    volumes:
      - ./server.conf:/etc/server.conf:ro
      - ./start-server.sh:/etc/start-server.sh:ro
      - store:/data
    healthcheck:
      test: [CMD-SHELL, valkey-cli ping | grep -q PONG]
      interval: 2s
      start_period: 10m  # Loading a long log takes time.
    restart: unless-stopped

  history:
    # From release 18, the image keeps its data in another folder.
    image: postgres:17
    environment:
      POSTGRES_USER: counterfoil
      POSTGRES_PASSWORD: ${HISTORY_PASSWORD}
    volumes:
      - history:/var/lib/postgresql/data
    healthcheck:
      # It asks over TCP, since the server that sets up a new database answers on the socket.
      test: [CMD, pg_isready, -q, -h, 127.0.0.1, -U, counterfoil]
      interval: 2s
      start_period: 10m  # Recovery after a crash takes time.
    shm_size: 256mb
    restart: unless-stopped
    stop_grace_period: 60s

  api:
    <<: *counterfoil
    command: [serve, --host, 0.0.0.0]
    ports: ["127.0.0.1:8450:8450"]

  worker:
    <<: *counterfoil
    command: [work]
    deploy: {replicas: 2}

volumes:
  store:
  history:
  files:
