"""`longthread fetch`"""

import argparse

from longthread.cli.terminal import show
from longthread.cli.termination import tidy_termination
from longthread.models.embedders import open_embedder
from longthread.models.probes import ProbeCache
from longthread.settings import DEFAULT_MODEL, load_settings


@tidy_termination()
def run(args: argparse.Namespace) -> int:
    settings = load_settings()
    embedder = open_embedder(settings)
    width = embedder.embed(["ready"], query=True).shape[1]
    ProbeCache(embedder, settings.cache_dir).get(width)
    show(f"{settings.embedding_model} is ready ({width} dimensions).")
    more = "" if settings.embedding_model == DEFAULT_MODEL else " and the Hugging Face cache (HF_HOME)"
    show(f"For a machine with no network, copy {settings.cache_dir}{more} to it.")
    return 0
