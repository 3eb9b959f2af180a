# The default base: the host's loader and glibc, and nothing else. It needs no registry.
FROM scratch
LABEL pinproof.image=base
COPY files/ /
