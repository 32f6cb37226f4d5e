# From the repository's root:
#   docker build -f infra/Dockerfile --target cpu  -t wildtext:cpu  .
#   docker build -f infra/Dockerfile --target cuda -t wildtext:cuda .
FROM python:3.14-slim AS source
WORKDIR /source
COPY pyproject.toml README.md ./
COPY jobs jobs
COPY platform platform
RUN pip wheel --no-cache-dir --no-deps --wheel-dir /wheels .

FROM python:3.14-slim AS base
# Tesseract is for --recognize, fonts for synth,
# wget for KubeRay's probes, and ssh and rsync for Ray's VM launcher.
RUN apt-get update \
 && apt-get install -y --no-install-recommends \
      fontconfig fonts-monlam fonts-noto-cjk fonts-noto-core libfribidi0 openssh-client rsync \
      tesseract-ocr-bod wget \
 && rm -rf /var/lib/apt/lists/* \
 && useradd --create-home --uid 1000 ray \
 && install -d -o ray -g ray /home/ray/.ray
COPY --from=source /wheels /wheels
ENV RAY_USAGE_STATS_ENABLED=0 RAY_USAGE_STATS_REPORT_URL=disabled ORT_DISABLE_TELEMETRY=1
# As `wildtext serve` sets them: one event loop in each replica, and gRPC between them.
ENV RAY_SERVE_RUN_USER_CODE_IN_SEPARATE_THREAD=0 RAY_SERVE_RUN_ROUTER_IN_SEPARATE_LOOP=0 \
    RAY_SERVE_USE_GRPC_BY_DEFAULT=1 RAY_SERVE_REPLICA_GRPC_MAX_MESSAGE_LENGTH=2147483647 \
    RAY_max_direct_call_object_size=4000000
# `ray up` reads HOME from the image's config to mount ~/.ray/auth_token, and otherwise uses /root.
ENV HOME=/home/ray
WORKDIR /home/ray
EXPOSE 8000
# This refuses to start until the container is given a WILDTEXT_TOKEN.
CMD ["wildtext", "serve", "--host", "0.0.0.0"]

# torch's Linux wheels carry CUDA 13. The host supplies the NVIDIA driver: version 580 or later.
FROM base AS cuda
RUN pip install --no-cache-dir "$(echo /wheels/*.whl)[ocr,train]"
ENV NVIDIA_VISIBLE_DEVICES=all NVIDIA_DRIVER_CAPABILITIES=compute,utility NVIDIA_REQUIRE_CUDA="cuda>=13.0"
USER 1000

# A head needs torch too, as a training job's driver runs there. TORCH_INDEX may name an index of
# CPU-only wheels, and EXTRAS="[ocr]" leaves torch out of an image that only labels and serves.
FROM base AS cpu
ARG EXTRAS="[ocr,train]"
ARG TORCH_INDEX=""
RUN if [ -n "$TORCH_INDEX" ]; then pip install --no-cache-dir --index-url "$TORCH_INDEX" torch torchvision; fi \
 && pip install --no-cache-dir "$(echo /wheels/*.whl)$EXTRAS"
USER 1000
