# From the repository's root: docker build -f deploy/Dockerfile -t recallq .
FROM python:3.11-slim AS build
ARG EXTRAS=registry
WORKDIR /src
COPY pyproject.toml requirements.lock README.md ./
COPY worker worker
RUN python -m venv --without-pip /opt/recallq \
    && pip --python /opt/recallq install --no-cache-dir --constraint requirements.lock ".[${EXTRAS}]"

FROM python:3.11-slim
COPY --from=build /opt/recallq /opt/recallq
ENV PATH=/opt/recallq/bin:$PATH \
    PYTHONUNBUFFERED=1 \
    OPENBLAS_NUM_THREADS=1 \
    NUMBA_CACHE_DIR=/opt/recallq/machine-code \
    NUMBA_CPU_NAME=generic \
    RECALLQ_HTTP=0.0.0.0:6066
# Numba uses cached code only on the kind of processor that it was compiled for. With "generic",
# that is every processor of the image's architecture.
RUN python -m recallq.precompile
USER 10001:10001
WORKDIR /tmp
EXPOSE 6066
HEALTHCHECK --interval=15s --start-period=30s \
    CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:6066/healthz', timeout=5)"]
ENTRYPOINT ["recallq"]
CMD ["worker"]
