FROM python:3.12.11-slim-bookworm AS build
# Another embedding model needs --build-arg EXTRAS=postgres,sentence-transformers.
ARG EXTRAS=postgres
WORKDIR /source
COPY pyproject.toml README.md LICENSE NOTICE ./
COPY longthread longthread
RUN python -m venv --without-pip /opt/longthread && pip --python /opt/longthread install --no-cache-dir ".[$EXTRAS]"

FROM python:3.12.11-slim-bookworm
RUN useradd --uid 10001 --create-home longthread && install -d -o longthread -m 700 /data /cache
COPY --from=build /opt/longthread /opt/longthread
ENV PATH=/opt/longthread/bin:$PATH PYTHONUNBUFFERED=1 \
    LONGTHREAD_DATA_DIR=/data LONGTHREAD_CACHE_DIR=/cache HF_HOME=/cache/models
USER 10001
VOLUME ["/data", "/cache"]
EXPOSE 8765
# The first start downloads the embedding model and quantises it.
HEALTHCHECK --interval=10s --timeout=10s --start-period=10m \
    CMD ["python", "-c", "import urllib.request as r; r.urlopen('http://127.0.0.1:8765/readyz')"]
ENTRYPOINT ["longthread"]
# This refuses to start until there is an API key.
CMD ["serve", "--host", "0.0.0.0"]
