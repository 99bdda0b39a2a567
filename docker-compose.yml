# Needs a file named .env beside it, which may also hold any other WARDCAST_ setting:
#   POSTGRES_PASSWORD=<the output of `openssl rand -hex 24`>
#   WARDCAST_TIMEZONE=America/New_York
services:
  app:
    build: .
    init: true
    restart: unless-stopped
    env_file: .env
    environment:
      WARDCAST_DATABASE_URL: postgresql://wardcast:${POSTGRES_PASSWORD:?Set it in .env}@db/wardcast
      # A container's clock is in UTC, which would shift every day's counts.
      WARDCAST_TIMEZONE: ${WARDCAST_TIMEZONE:?Set it in .env}
      # A proxy on this machine reaches the published port from the network's gateway.
      WARDCAST_TRUSTED_PROXIES: ${NETWORK_PREFIX:-172.29.87}.1,${WARDCAST_TRUSTED_PROXIES:-127.0.0.1}
    ports:
      - 127.0.0.1:8000:8000
    volumes:
      - data:/data
    cap_drop: [ALL]
    security_opt: ["no-new-privileges:true"]
    depends_on:
      db:
        condition: service_healthy

  db:
    image: postgres:17
    restart: unless-stopped
    environment:
      POSTGRES_USER: wardcast
      POSTGRES_PASSWORD: ${POSTGRES_PASSWORD:?Set it in .env}
    volumes:
      - database:/var/lib/postgresql/data
    healthcheck:
      # By TCP, since the server that first sets up the database listens only on its socket.
      test: [CMD, pg_isready, --host, 127.0.0.1, --username, wardcast]
      interval: 5s
      retries: 24

networks:
  default:
    ipam:
      config:
        # Set NETWORK_PREFIX in .env if your own network uses these addresses.
        - subnet: ${NETWORK_PREFIX:-172.29.87}.0/24
          gateway: ${NETWORK_PREFIX:-172.29.87}.1

volumes:
  data:
  database:
