"""Time mem0 with no LLM. Runs in mem0's own environment, and speaks in lines of JSON.

The first line in is the job, and its answer the seconds of storing. Each further line asks for a round of searches.
"""

import json
import os
import sys
import tempfile
import time
from pathlib import Path


def main() -> None:
    job, answers, sys.stdout = json.loads(sys.stdin.readline()), sys.stdout, sys.stderr
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(MEM0_TELEMETRY="False", MEM0_DIR=folder, OPENAI_API_KEY="unused")
        import spacy
        from fastembed import SparseTextEmbedding
        from mem0 import Memory
        from spacy.lang.en.stop_words import STOP_WORDS

        assert spacy.util.is_package("en_core_web_sm"), "without spaCy's en_core_web_sm, mem0 skips part of its search"
        model = {"model": job["model"], "model_kwargs": {"model_kwargs": {"dtype": "float32"}}}
        store = {"path": f"{folder}/qdrant", "embedding_model_dims": job["width"], "on_disk": True}
        config = {"embedder": {"provider": "huggingface", "config": model}}
        memory = Memory.from_config(config | {"vector_store": {"provider": "qdrant", "config": store}})
        Path(folder, "english.txt").write_text("\n".join(STOP_WORDS), encoding="utf-8")  # or mem0 downloads a list
        memory.vector_store._bm25_encoder = SparseTextEmbedding("Qdrant/bm25", specific_model_path=folder)
        started = time.perf_counter()
        for text in job["texts"]:
            memory.add(text, user_id="u", infer=False)
        print(time.perf_counter() - started, file=answers, flush=True)
        for line in sys.stdin:
            searches = []
            for question in json.loads(line):
                started = time.perf_counter()
                found = memory.search(question, filters={"user_id": "u"}, top_k=job["top_k"])
                searches.append((time.perf_counter() - started) * 1000)
                assert found["results"]
            print(json.dumps(searches), file=answers, flush=True)


if __name__ == "__main__":
    main()
