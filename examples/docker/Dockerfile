# `gpuenv pack` makes an image without this file. Use this when the image needs steps of your own.
# Put a Linux gpuenv binary beside this file, then:
#   gpuenv lock --gpu 12.4,a100
#   docker build --build-arg GPU=12.4,a100 -t train .

# Any image with glibc, bash and apt. No CUDA image is needed: the environment brings the libraries.
ARG BASE=debian:bookworm-slim

FROM ${BASE} AS base
RUN apt-get update \
    && apt-get install -y --no-install-recommends ca-certificates \
    && rm -rf /var/lib/apt/lists/*
# Asks NVIDIA's container runtime for libcuda and nvidia-smi.
ENV NVIDIA_DRIVER_CAPABILITIES=compute,utility

FROM base AS installer
COPY gpuenv /usr/local/bin/gpuenv

FROM installer AS build
# A build sees no GPU, so name the machines that will run the image, or `none`.
ARG GPU=12.4,a100
WORKDIR /app
# Only what the lock is made from, so that an edit to the code keeps this layer.
COPY environment.yml gpuenv.lock ./
# This fails if the lock is stale, has nothing for those machines, or has a framework's CPU build for a GPU.
# Hard links cannot reach out of the cache mount, hence --copy.
RUN --mount=type=cache,target=/var/cache/gpuenv \
    GPUENV_CACHE_DIR=/var/cache/gpuenv \
    gpuenv sync -y --locked --copy --compile-pyc --gpu "$GPU"
# Fails the build if the environment would not run on those machines.
RUN gpuenv doctor -p /app/.gpuenv --gpu "$GPU"
# doctor only warns of the CPU build of a package that is no framework.
RUN ! gpuenv doctor -p /app/.gpuenv --gpu "$GPU" --json | grep '"cpu-build-on-gpu"'
# PATH is left to ENV below, so that the script does not undo a later ENV PATH.
RUN gpuenv shell activate --shell bash /app/.gpuenv > /opt/activate.sh \
    && sed -i '/^export PATH=/d' /opt/activate.sh

FROM base
WORKDIR /app
# The same path as in the build stage: an environment cannot be moved.
COPY --from=build /app/.gpuenv /app/.gpuenv
COPY --from=build /opt/activate.sh /opt/activate.sh
# This also serves `docker exec` and later RUN lines, which skip the entry point.
ENV PATH=/app/.gpuenv/bin:$PATH
# exec hands signals and the exit status to the command.
ENTRYPOINT ["/bin/bash", "-c", ". /opt/activate.sh; exec \"$@\"", "entrypoint"]
CMD ["python"]
