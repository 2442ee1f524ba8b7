FROM python:3.12.11-slim-bookworm AS build
ENV PIP_NO_CACHE_DIR=1 PIP_DISABLE_PIP_VERSION_CHECK=1
RUN python -m venv /opt/longthread
WORKDIR /source
COPY constraints.txt .
# PyTorch's CPU build first: the default one brings several GB of CUDA.
RUN /opt/longthread/bin/pip install --constraint constraints.txt --no-deps \
    --index-url https://download.pytorch.org/whl/cpu torch
COPY pyproject.toml README.md LICENSE NOTICE ./
COPY longthread longthread
RUN /opt/longthread/bin/pip install --constraint constraints.txt '.[postgres]'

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
