ARG BUILD_IMAGE=rust:1.95-bookworm
ARG RUNTIME_IMAGE=gcr.io/distroless/cc-debian12

FROM ${BUILD_IMAGE} AS build
WORKDIR /source
COPY . .
# A new volume takes its owner from the folder that it is first mounted on, so `setup` needs these.
RUN cargo build --release --locked --package underpin \
 && for folder in authority clients nats gateway planner state-store ipam proxmox-executor vcd-executor local-executor provider-executor; \
    do mkdir -p /empty/secrets/$folder; done \
 && mkdir /empty/journal-1 /empty/journal-2 /empty/journal-3

FROM ${RUNTIME_IMAGE}
COPY --from=build --chown=65532:65532 /empty /var/lib/underpin
COPY --from=build /source/target/release/underpin /usr/local/bin/underpin
USER 65532:65532
ENTRYPOINT ["/usr/local/bin/underpin"]
