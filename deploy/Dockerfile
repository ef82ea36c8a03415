# From the repository's root: docker build -f deploy/Dockerfile -t dispatcher .
FROM golang:1.26-bookworm AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN go build -trimpath -o /dispatcher ./cmd/dispatcher

FROM debian:bookworm-slim
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /dispatcher /usr/bin/dispatcher
RUN install -d -o 10001 -g 10001 -m 700 /var/lib/dispatcher
USER 10001:10001
# Name this volume when you run the image: it holds the ids that keep a payment from being made twice.
VOLUME /var/lib/dispatcher
WORKDIR /var/lib/dispatcher
# The ports of callers alone, so that `docker run -P` publishes neither the members' routes nor /metrics.
EXPOSE 4222 8545
ENTRYPOINT ["dispatcher"]
CMD ["serve", "--config", "/etc/dispatcher/dispatcher.toml"]
