"""Time mem0 with no LLM. Runs in mem0's own environment: reads a job as JSON on stdin, prints the timings as JSON."""

import json
import os
import sys
import tempfile
import time


def main() -> None:
    job = json.load(sys.stdin)
    with tempfile.TemporaryDirectory() as folder:
        os.environ.update(MEM0_TELEMETRY="False", MEM0_DIR=folder, OPENAI_API_KEY="unused")
        from mem0 import Memory

        model = {"model": job["model"], "model_kwargs": {"model_kwargs": {"dtype": "float32"}}}
        store = {"path": f"{folder}/qdrant", "embedding_model_dims": job["width"], "on_disk": True}
        config = {"embedder": {"provider": "huggingface", "config": model}}
        memory = Memory.from_config(config | {"vector_store": {"provider": "qdrant", "config": store}})
        if job["stop_words"]:
            from fastembed import SparseTextEmbedding

            memory.vector_store._bm25_encoder = SparseTextEmbedding(
                "Qdrant/bm25", specific_model_path=job["stop_words"]
            )
        assert memory.vector_store._get_bm25_encoder(), "mem0's keyword search is off: see --stop-words"
        started = time.perf_counter()
        for text in job["texts"]:
            memory.add(text, user_id="u", infer=False)
        ingest, searches = time.perf_counter() - started, []
        for question in job["questions"]:
            started = time.perf_counter()
            found = memory.search(question, filters={"user_id": "u"}, top_k=job["top_k"])
            searches.append((time.perf_counter() - started) * 1000)
            assert found["results"]
    print(json.dumps({"ingest_seconds": ingest, "search_milliseconds": searches}))


if __name__ == "__main__":
    main()
