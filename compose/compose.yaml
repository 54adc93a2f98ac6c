# A cluster on one machine. Run `python3 make_secrets.py` once, and then `docker compose up --build`.
name: stackroll

x-image: &image
  build: {context: .., dockerfile: compose/Dockerfile}
  image: stackroll:local
  pull_policy: build
  restart: unless-stopped
  init: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]
  stop_grace_period: 30s

x-worker-settings: &worker-settings
  STACKROLL_KEY: ${STACKROLL_KEY:?run make_secrets.py first}
  STACKROLL_BROKER: amqp://engine:${ENGINE_PASSWORD:?}@rabbitmq:5672/stackroll

x-coordinator: &coordinator
  <<: *image
  command: [stackroll, serve, --no-workers, --listen, "0.0.0.0:8004"]
  environment:
    <<: *worker-settings
    STACKROLL_DATABASE: postgresql://stackroll:${DATABASE_PASSWORD:?}@postgres:5432/stackroll
  depends_on:
    postgres: {condition: service_healthy}
    rabbitmq: {condition: service_healthy}
  healthcheck:
    test: [CMD, python, -c, "import urllib.request; urllib.request.urlopen('http://127.0.0.1:8004/healthz')"]
    interval: 5s
    start_period: 20s

services:
  postgres:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: stackroll
      POSTGRES_PASSWORD: ${DATABASE_PASSWORD:?}
    volumes: ["postgres:/var/lib/postgresql/data"]
    healthcheck:
      test: [CMD, pg_isready, -h, 127.0.0.1, -U, stackroll]
      interval: 3s
      retries: 20

  rabbitmq:
    image: rabbitmq:4
    restart: unless-stopped
    hostname: rabbitmq  # Its data folder is named for the host.
    ports: ["127.0.0.1:5672:5672"]
    volumes:
      - rabbitmq:/var/lib/rabbitmq
      - ./rabbitmq.conf:/etc/rabbitmq/conf.d/20-stackroll.conf:ro
      - ./secrets/accounts.json:/etc/rabbitmq/accounts.json:ro
    healthcheck:
      test: [CMD, gosu, rabbitmq, rabbitmq-diagnostics, -q, check_port_connectivity]
      interval: 10s
      start_period: 30s

  coordinator-1:
    <<: *coordinator
    ports: ["127.0.0.1:8004:8004"]

  coordinator-2:
    <<: *coordinator
    ports: ["127.0.0.1:8005:8004"]

  worker:
    <<: *image
    command: [stackroll, worker]
    environment: *worker-settings
    scale: 2
    depends_on:
      rabbitmq: {condition: service_healthy}

  hook:
    <<: *image
    command: [python, /opt/stackroll/example_hook.py]
    environment:
      STACKROLL_BROKER: amqp://hook:${HOOK_PASSWORD:?}@rabbitmq:5672/stackroll
      STACKROLL_HOOK_SECRET: ${STACKROLL_HOOK_SECRET:?}
    depends_on:
      coordinator-1: {condition: service_healthy}

volumes:
  postgres:
  rabbitmq:
