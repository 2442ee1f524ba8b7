"""`longthread serve` in a child process."""

import json
import os
import re
import subprocess
import sys
from contextlib import contextmanager

import httpx

WRITE = "/v1/users/walrus/sessions/narwhal/messages"


def embeddings(request):
    return json.dumps({"data": [{"index": at, "embedding": [1, at]} for at in range(len(request["input"]))]}).encode()


@contextmanager
def server(folder, endpoint, *flags, **settings):
    """With a fake embeddings endpoint, so that no model is loaded."""
    environment = {f"LONGTHREAD_{name.upper()}": value for name, value in settings.items()}
    environment |= {"LONGTHREAD_EMBEDDING_BASE_URL": endpoint.url, "LONGTHREAD_EMBEDDING_MODEL": "fake"}
    command = [sys.executable, "-m", "longthread", "serve", "--port", "0", "--data-dir", folder, *flags]
    with subprocess.Popen(command, env=os.environ | environment, stderr=subprocess.PIPE, text=True) as process:
        try:
            url = next(re.search(r" at (\S+)", line)[1] for line in process.stderr if line.startswith("Serving"))
            yield process, httpx.URL(url)
        finally:
            process.kill()
