# Build it from the top of the repository: docker build -f deploy/Dockerfile -t gluestore .

FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo install --locked --path . --root /installed

FROM debian:bookworm-slim
# For S3 and for sslmode=verify-full.
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /installed/bin/ /usr/local/bin/
RUN useradd --system --uid 10001 gluestore && install -d -o gluestore /data
USER 10001
WORKDIR /data
VOLUME /data
EXPOSE 4566
ENTRYPOINT ["gluestore"]
CMD ["serve", "--listen", "0.0.0.0:4566", "--auth", "/etc/gluestore/principals.json"]
