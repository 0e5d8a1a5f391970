# From the top of the tree: docker build -f deploy/container/rocm.Dockerfile -t krylovd:rocm .
# It takes Debian's ROCm. With a base image that has its own, set ROCM_PACKAGES to nothing.
ARG BASE=debian:12

FROM ${BASE} AS build
ARG GPU_ARCH=gfx90a,gfx1030
COPY . /krylovd
ARG ROCM_PACKAGES="hipcc libhipsparse-dev libamdhip64-dev rocm-device-libs"
RUN apt-get -qq update && DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends ${ROCM_PACKAGES}
RUN /krylovd/deploy/build-packages --with-gpu=amd --with-gpu-arch=${GPU_ARCH}

FROM ${BASE}
COPY --from=build /krylovd/build-packages/krylovd_*.deb /krylovd/build-packages/krylovctl_*.deb \
    /krylovd/build-packages/libkrylovd0_*.deb /tmp/
RUN apt-get -qq update && DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends /tmp/*.deb && \
    install -d -o krylovd -m 700 /var/lib/krylovd && rm -rf /tmp/*.deb /var/lib/apt/lists/*
USER krylovd
ENV RANKS=1 OMPI_MCA_plm=isolated
EXPOSE 5795
# mpirun passes this signal on, and the daemon drains.
STOPSIGNAL SIGUSR2
ENTRYPOINT ["sh", "-c", "exec mpirun -np $RANKS --oversubscribe --bind-to none krylovd --device gpu \"$@\"", "krylovd"]
