ARG BUILD_IMAGE=rust:1.95-bookworm
ARG RUNTIME_IMAGE=gcr.io/distroless/cc-debian12

FROM ${BUILD_IMAGE} AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked --package underpin && mkdir /state

FROM ${RUNTIME_IMAGE}
COPY --from=build /source/target/release/underpin /usr/local/bin/underpin
COPY --from=build --chown=65532:65532 /state /var/lib/underpin
USER 65532:65532
WORKDIR /var/lib/underpin
ENTRYPOINT ["/usr/local/bin/underpin"]
