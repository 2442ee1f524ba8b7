"""`longthread fetch`"""

import argparse

from longthread.cli.terminal import show


def add_arguments(parser: argparse.ArgumentParser) -> None:
    # No reranker is used, but scripts that pass this flag keep working.
    parser.add_argument("--reranker", action="store_true", help=argparse.SUPPRESS)


def run(args: argparse.Namespace) -> int:
    from longthread.language.embedding import open_embedder
    from longthread.language.probes import ProbeCache
    from longthread.settings import load_settings

    settings = load_settings()
    embedder = open_embedder(settings)
    width = embedder.embed(["ready"], query=True).shape[1]
    ProbeCache(embedder, settings.cache_dir).get(width)
    show(f"{settings.embedding_model} is ready ({width} dimensions).")
    show(f"For a machine with no network, copy {settings.cache_dir} and the Hugging Face cache (HF_HOME) to it.")
    return 0
