# From the top of the tree: docker build -f deploy/container/rocm.Dockerfile -t krylovd:rocm .
ARG BASE=rocm/dev-ubuntu-24.04:7.2-complete

FROM ${BASE} AS build
# Empty means all current cards.
ARG GPU_ARCH=
COPY . /krylovd
RUN /krylovd/deploy/build-packages --with-gpu=amd --with-gpu-arch=${GPU_ARCH}

FROM ${BASE}
COPY --from=build /krylovd/build-packages/krylovd_*.deb /krylovd/build-packages/krylovctl_*.deb \
    /krylovd/build-packages/libkrylovd1_*.deb /tmp/
RUN apt-get -qq update && DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends /tmp/*.deb && \
    install -d -o krylovd -m 700 /var/lib/krylovd && rm -rf /tmp/*.deb /var/lib/apt/lists/*
USER krylovd
ENV RANKS=1
EXPOSE 5795
# On this signal the daemon drains.
STOPSIGNAL SIGUSR2
ENTRYPOINT ["sh", "-c", "exec krylovd --ranks $RANKS --device gpu \"$@\"", "krylovd"]
