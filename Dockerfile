ARG PYTHON_IMAGE=python:3.11-slim

FROM ${PYTHON_IMAGE} AS build
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
WORKDIR /src
# The dependencies come first, so that a change of code reuses their layer.
COPY requirements/runtime.txt requirements/
RUN python -m venv /opt/runcast && /opt/runcast/bin/pip install --requirement requirements/runtime.txt
COPY pyproject.toml README.md ./
COPY migrations migrations
COPY app app
RUN /opt/runcast/bin/pip install --no-deps . && /opt/runcast/bin/pip check
# `cloud` lets `runcast watch` read S3.
ARG EXTRAS=
RUN [ -z "$EXTRAS" ] || /opt/runcast/bin/pip install ".[$EXTRAS]"

FROM ${PYTHON_IMAGE}
RUN useradd --uid 10001 --create-home --home-dir /data runcast
COPY --from=build /opt/runcast /opt/runcast
# Without RUNCAST_DATABASE_URL, SQLite keeps its file on the /data volume.
ENV PATH=/opt/runcast/bin:$PATH XDG_DATA_HOME=/data PYTHONUNBUFFERED=1
USER 10001
WORKDIR /data
VOLUME /data
EXPOSE 8000
HEALTHCHECK --interval=15s --timeout=5s --start-period=60s \
    CMD ["python", "-c", "import httpx; httpx.get('http://127.0.0.1:8000/readyz', trust_env=False).raise_for_status()"]
CMD ["runcast", "serve", "--host", "0.0.0.0", "--port", "8000"]
