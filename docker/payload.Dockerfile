# For a remote Docker engine, which cannot mount the host's files: one layer for a build, a subject or a model.
ARG BASE
FROM ${BASE}
LABEL pinproof.image=payload
COPY files/ /
