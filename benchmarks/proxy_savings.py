"""What the proxy saves over a long conversation, and how much of each prompt a provider's cache could reuse.

    python benchmarks/proxy_savings.py BEAM_CHAT_DIR... [--turns 200] [--budget 32000]

The official client resends its whole history to a real server with the real embedding model. The upstream is a fake
that replays the data set's answers. Several chats are joined into one. Background work ends between turns, as it would
while a person reads and types.
"""

import argparse
import os
import sys
import tempfile
from itertools import islice, pairwise
from pathlib import Path
from typing import Any

from openai import OpenAI

from longthread import Longthread, Settings
from longthread.evals.datasets import load_cases
from longthread.evals.indexes import CachedEmbedder
from longthread.language.tokens import token_counter
from longthread.models.embedders import LocalEmbedder
from longthread.server.app import create_app

sys.path.insert(0, str(Path(__file__).parents[1]))
from tests.proxy.upstream import FakeUpstream
from tests.serving import serving

Prompt = list[dict[str, Any]]


def replay(exchanges: list[tuple[str, str]], budget: int) -> tuple[list[Prompt], int]:
    """The prompts that reached the upstream, and the tokens that the client sent."""
    resent, counter = 0, token_counter()
    with tempfile.TemporaryDirectory() as folder, FakeUpstream() as upstream:
        settings = Settings(data_dir=folder, upstream_url=upstream.url, proxy_budget=budget)
        embedder = CachedEmbedder(LocalEmbedder(settings.embedding_model, settings.cache_dir), settings.cache_dir)
        with Longthread(settings=settings, embedder=embedder) as memory, serving(create_app(memory)) as url:
            client = OpenAI(base_url=f"{url}/v1", api_key="unused")
            history: Prompt = [{"role": "system", "content": "You are a helpful assistant."}]
            size = counter.messages(history)
            for asked, answer in exchanges:
                upstream.script.append(answer)
                history.append({"role": "user", "content": asked})
                resent += (size := size + counter.message(history[-1]))
                reply = client.chat.completions.create(model="replay", user="ana", messages=history)
                history.append({"role": "assistant", "content": reply.choices[0].message.content})
                size += counter.message(history[-1])
                memory.wait("ana")
            print(f"{len(exchanges)} turns, {size:,} tokens, {memory.status('ana').messages} messages stored")
    return [request["messages"] for request in upstream.requests], resent


def unchanged_prefix(before: Prompt, prompt: Prompt) -> int:
    counter, same = token_counter(), 0
    for old, new in zip(before, prompt, strict=False):
        if old != new:
            same += counter.count(os.path.commonprefix([old["content"], new["content"]]))  # noqa: RUF071
            break
        same += counter.message(new)
    return same


def report(prompts: list[Prompt], resent: int) -> None:
    sizes = [token_counter().messages(prompt) for prompt in prompts]
    same = [0, *(unchanged_prefix(before, prompt) for before, prompt in pairwise(prompts))]
    grew = sum(prompt[: len(before)] == before for before, prompt in pairwise(prompts))
    print(f"Prompt tokens: {resent:,} resent, {sum(sizes):,} through the proxy, {1 - sum(sizes) / resent:.1%} saved")
    print(f"Largest prompt: {max(sizes):,}. {grew} of {len(prompts) - 1} start with the whole prompt before.")
    print(f"In an unchanged prefix: {sum(same):,} tokens, {sum(same) / sum(sizes):.1%}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("paths", nargs="+", type=Path)
    parser.add_argument("--turns", type=int, default=200)
    parser.add_argument("--budget", type=int, default=32_000)
    args = parser.parse_args()
    lines = [line for path in args.paths for case in load_cases(path) for line in case.lines]
    pairs = ((a.text, b.text) for a, b in pairwise(lines) if (a.role, b.role) == ("user", "assistant"))
    report(*replay(list(islice(pairs, args.turns)), args.budget))


if __name__ == "__main__":
    main()
