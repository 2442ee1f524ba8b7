"""What `forget` would erase: `python benchmarks/forgetting.py`.

One user holds the demo's history and the lines of one part of labels/forgetting.toml, which is model-written and
model-labelled. The rules were made on the development part.
"""

import tempfile
import tomllib
from pathlib import Path

from longthread import Longthread
from longthread.cli.demo import history

PARTS = tomllib.loads((Path(__file__).parent / "labels" / "forgetting.toml").read_text(encoding="utf-8"))


def measure(memory: Longthread, name: str) -> None:
    part = PARTS[name]
    lines = [*(line for said in part["said"].values() for line in said), *part["other"]]
    for session, messages in (history() | {line: [{"role": "user", "content": line}] for line in lines}).items():
        memory.add(name, session, messages)
    for language, english in (("English", True), ("Chinese", False)):
        right = wrong = wanted = 0
        absent = []
        for about in (each for each in [*part["said"], *part["absent"]] if each.isascii() == english):
            found, own = memory.forget(name, about, dry_run=True).messages, part["said"].get(about, [])
            strays = [each.text for each in found if each.session_id not in own]
            right, wrong, wanted = right + len(found) - len(strays), wrong + len(strays), wanted + len(own)
            absent += [] if own else [not found]
            if strays:
                print(f"  {about}: {strays}")
        print(
            f"{name}, {language}: found {right}/{wanted}, wrong {wrong}, "
            f"absent subjects that erased nothing {sum(absent)}/{len(absent)}"
        )
    print(f"among {memory.status(name).messages} messages")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, Longthread(folder, worker=False) as opened:
        for each in PARTS:
            measure(opened, each)
