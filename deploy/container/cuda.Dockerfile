# From the top of the tree: docker build -f deploy/container/cuda.Dockerfile -t krylovd:cuda .
ARG BUILD_BASE=nvidia/cuda:13.0.0-devel-ubuntu24.04
ARG BASE=nvidia/cuda:13.0.0-runtime-ubuntu24.04

FROM ${BUILD_BASE} AS build
ARG GPU_ARCH=sm_80,sm_90
COPY . /krylovd
RUN /krylovd/deploy/build-packages --with-gpu=nvidia --with-gpu-arch=${GPU_ARCH}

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
