"""`longthread fetch`"""

import argparse

from longthread.cli.terminal import show
from longthread.models.embedders import open_embedder
from longthread.models.reranking import Reranker
from longthread.settings import load_settings


def run(args: argparse.Namespace) -> int:
    settings = load_settings()
    width = open_embedder(settings).embed(["ready"], query=True).shape[1]
    show(f"{settings.embedding_model} is ready ({width} dimensions).")
    if args.reranker:
        Reranker(settings.reranker_model).score("ready", ["ready"])
        show(f"{settings.reranker_model} is ready.")
    show(f"For a machine with no network, copy {settings.cache_dir} and the Hugging Face cache (HF_HOME) to it.")
    return 0
