# What llama-server, the jev proxy and the ik driver run in. Builds and models are mounted read-only.
ARG BASE
FROM ${BASE}
LABEL pinproof.image=engine
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility
USER 65534:65534
ENTRYPOINT []
