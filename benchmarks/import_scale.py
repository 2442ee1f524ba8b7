"""Measure the time and peak memory of importing ChatGPT exports of growing size.

    python benchmarks/import_scale.py --megabytes 100,1000

Each size is generated, then imported by a fresh process into a fresh data folder. Memory is read from /proc, so
this runs on Linux only. The peak is that of anonymous memory, sampled every 20 ms. File-backed memory, which the
system takes back when it needs to, is that at the end.
"""

import argparse
import json
import random
import re
import subprocess
import sys
import tempfile
import threading
import time
import uuid
from collections import deque
from pathlib import Path

WORDS = [f"{a}{b}{c}" for a in "bdfgklmnprst" for b in ("a", "e", "ia", "o", "un") for c in ("", "ler", "ment", "s")]


def conversation(rng: random.Random, sentences: list[str]) -> dict[str, object]:
    mapping: dict[str, object] = {}
    parent, start = None, 1.7e9 + rng.random() * 5e7
    for turn in range(rng.randint(2, 40)):
        own = str(uuid.UUID(int=rng.getrandbits(128)))
        text = " ".join(rng.choices(sentences, k=rng.randint(5, 50) if turn % 2 else rng.randint(1, 5)))
        message = {
            "id": own,
            "author": {"role": "assistant" if turn % 2 else "user", "name": None},
            "create_time": start + 30 * turn,
            "content": {"content_type": "text", "parts": [text]},
            "metadata": {"model_slug": "model", "parent_id": parent},
        }
        mapping[own], parent = {"id": own, "parent": parent, "message": message}, own
    return {"id": parent, "title": "Generated", "create_time": start, "current_node": parent, "mapping": mapping}


def write_export(path: Path, size: int) -> None:
    """One array on one line, as the real export is."""
    rng = random.Random(0)
    sentences = [" ".join(rng.choices(WORDS, k=12)).capitalize() + "." for _ in range(5000)]
    sentences += ["我们周五在会议室讨论预算。🙂"] * 100
    with path.open("wb") as file:
        while file.tell() < size:
            file.write((", " if file.tell() else "[").encode() + json.dumps(conversation(rng, sentences)).encode())
        file.write(b"]")


def megabytes(field: str) -> int:
    return int(re.findall(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[0]) // 1024


def watch(peak: list[int]) -> None:
    while True:
        peak[0] = max(peak[0], megabytes("RssAnon"))
        time.sleep(0.02)


def measure(export: Path, *, index: bool) -> str:
    from longthread import Longthread
    from longthread.importer.run import import_files

    embedder = None
    if index:
        sys.path.insert(0, str(Path(__file__).parents[1]))
        from tests.fakes import FakeEmbedder

        embedder = FakeEmbedder(width=384)
        embedder.seen = deque(maxlen=0)  # it would keep every text
    with Longthread(export.parent / "data", embedder=embedder, worker=index) as lt:
        lt.add("other", "warm-up", [{"role": "user", "content": "Hello."}])
        if index:
            lt.wait("other")
        idle, mapped, peak = megabytes("RssAnon"), megabytes("RssFile"), [0]
        threading.Thread(target=watch, args=[peak], daemon=True).start()
        wall, cpu = time.perf_counter(), time.process_time()
        report = import_files(lt, "me", export)
        if index:
            lt.wait("me")
        wall, cpu = time.perf_counter() - wall, time.process_time() - cpu
        mapped = megabytes("RssFile") - mapped
        if report.failed or report.added != lt.status("me").messages:
            raise SystemExit(f"The import went wrong: {report}")
    size = export.stat().st_size / 1e6
    return f"{size:8.0f} {report.added:9} {wall:7.1f} {cpu:7.1f} {idle:8} {peak[0] - idle:13} {mapped:12}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--megabytes", default="100,1000")
    parser.add_argument("--index", action="store_true", help="also run the worker to the end, with a fake embedder")
    parser.add_argument("--measure", type=Path, help=argparse.SUPPRESS)
    args = parser.parse_args()
    if args.measure:
        print(measure(args.measure, index=args.index))
        return
    print("input MB  messages  wall s   CPU s  idle MB  peak above it  file-backed", flush=True)
    for size in args.megabytes.split(","):
        with tempfile.TemporaryDirectory() as folder:
            export = Path(folder, "conversations.json")
            write_export(export, int(float(size) * 1e6))
            subprocess.run([sys.executable, __file__, "--measure", export, *["--index"] * args.index], check=True)


if __name__ == "__main__":
    main()
