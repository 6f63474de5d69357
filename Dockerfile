ARG GO_IMAGE=golang:1.26
ARG BASE_IMAGE=busybox:1.37-musl

FROM ${GO_IMAGE} AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -ldflags='-s -w' -o /out/usr/bin/weir ./cmd/weir
# The user and the paths are those of the apache/kafka image, so its compose files and volumes fit.
# A new volume takes the owner of the directory that it covers.
RUN cd /out \
 && data='var/lib/kafka/data tmp/kafka-logs tmp/kraft-combined-logs tmp/kraft-broker-logs tmp/kraft-controller-logs' \
 && mkdir -p $data etc/ssl/certs etc/kafka/docker mnt/shared/config \
 && chown 1000:0 var/lib/kafka $data \
 && chmod 775 var/lib/kafka $data \
 && chmod 1777 tmp \
 && cp /src/docker/run etc/kafka/docker/ \
 && cp /etc/ssl/certs/ca-certificates.crt etc/ssl/certs/

FROM ${BASE_IMAGE}
COPY --from=build /out/ /
COPY docker/bash /bin/
ENV WEIR_CONTAINER=true
USER 1000:1000
WORKDIR /var/lib/kafka
VOLUME /var/lib/kafka/data
EXPOSE 9092
# --local keeps one container's trouble from marking the others unhealthy.
HEALTHCHECK --interval=5s --timeout=15s --start-period=60s CMD ["/usr/bin/weir", "cluster", "health", "--local"]
# No entry point: Testcontainers and compose files for apache/kafka replace the command with a shell.
CMD ["/usr/bin/weir", "server"]
