"""Precision and recall of the built-in distiller: `python benchmarks/distillation.py DATA_DIR`.

DATA_DIR holds beam/, locomo/, realtalk/, memorybank/ and memora/ in their publishers' formats. Each one's user turns
are shuffled with a fixed seed; each label file names the slices of that order it covers, so the samples are disjoint.
The models are fitted on the development sample and scored on the held-out one. Whoever tunes them on the held-out
sample must move it to development and label a fresh slice.

The labelling rule. A claim is lasting if the writer asserts it, of themselves, and it should still hold in a month:
- a fact: name, age, home, origin, job, studies, family, partner, named friends and colleagues, pets, health, things
  owned, skills, habits, a project or goal that spans weeks, a life event that leaves a lasting state (moved, married);
- a preference: a general like, dislike, favourite or interest, in words that can be understood out of context;
- an instruction: a rule for the assistant that is meant to outlive the next answer.
Not lasting: questions, hypotheticals, small talk, compliments, feelings and worries of the day, single events and
appointments, the task or bug at hand, one-off requests, general opinions, other people's words, pasted material, and
claims whose subject is only a pronoun ("I love it").

A label is the span of a claim's key words. A statement is right if it contains a whole label; a label is recalled if a
statement contains it. The kind is not judged. All labels are model-labelled.
"""

import argparse
import json
import math
import random
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from longthread.language.facts.reading import readings
from longthread.language.facts.weights import Embed
from longthread.models.embedders import open_embedder
from longthread.settings import Settings

LABELS = Path(__file__).parent / "labels"
SEED = 20240
Turns = Iterator[tuple[str, str]]


def _read(path: Path) -> Any:
    return json.loads(path.read_text(encoding="utf-8"))


def _beam(folder: Path) -> Turns:
    for path in sorted(folder.rglob("chat.json")):
        history = path.parent.relative_to(folder).as_posix()
        for line in (line for batch in _read(path) for exchange in batch["turns"] for line in exchange):
            if line["role"] == "user":
                yield f"{history}/{line['id']}", re.sub(r"->->\s*\S*\s*$", "", line["content"]).rstrip()


def _first_speaker(name: str, talk: dict[str, Any]) -> Turns:
    lines = [line for key, session in talk.items() if re.fullmatch(r"session_\d+", key) for line in session]
    user = talk.get("speaker_a") or lines[0]["speaker"]
    for line in lines:
        if line["speaker"] == user:
            yield f"{name}/{line['dia_id']}", line.get("text") or line.get("clean_text") or ""


def _locomo(folder: Path) -> Turns:
    for path in sorted(folder.glob("*.json")):
        for sample in _read(path):
            yield from _first_speaker(sample["sample_id"], sample["conversation"])


def _realtalk(folder: Path) -> Turns:
    for path in sorted(folder.glob("*.json")):
        yield from _first_speaker("_".join(path.stem.split("_")[:2]), _read(path))


def _memorybank(folder: Path) -> Turns:
    for number, user in enumerate(_read(folder / "memory_bank_cn.json").values()):
        for day, exchanges in user["history"].items():
            for index, exchange in enumerate(exchanges):
                yield f"{number}/{day}/{index}", exchange["query"]


def _memora(folder: Path) -> Turns:
    for number, line in enumerate((folder / "user_turns.jsonl").read_text(encoding="utf-8").splitlines()):
        yield str(number), json.loads(line)["text"]


READERS = {"beam": _beam, "locomo": _locomo, "realtalk": _realtalk, "memorybank": _memorybank, "memora": _memora}


def shuffled_turns(data: Path, source: str) -> list[tuple[str, str]]:
    """The (reference, text) of every user turn of one data set, in the seeded order that samples are cut from."""
    turns = sorted({ref: text for ref, text in READERS[source](data / source) if text.strip()}.items())
    random.Random(SEED).shuffle(turns)
    return turns


def score(text: str, labels: list[list[int]], embed: Embed | None) -> Counter[str]:
    found = [each for each in next(readings([text], embed)).statements if each.sure]
    holds = [[said.start <= start and end <= said.end for start, end in labels] for said in found]
    return Counter(
        turns=1,
        statements=len(found),
        right=sum(map(any, holds)),
        labels=len(labels),
        recalled=sum(map(any, zip(*holds, strict=True))),
    )


def proportion(hits: int, total: int) -> str:
    """A share with its counts and its 95% Wilson interval."""
    if not total:
        return "none"
    share, z = hits / total, 1.96
    centre = share + z * z / (2 * total)
    margin = z * math.sqrt(share * (1 - share) / total + z * z / (4 * total * total))
    low, high = ((centre + sign * margin) / (1 + z * z / total) for sign in (-1, 1))
    return f"{share:.2f} ({hits}/{total}; {abs(low):.2f}-{high:.2f})"


def report(path: Path, texts: dict[str, dict[str, str]], embed: Embed | None) -> None:
    samples = _read(path)["sources"]
    totals = {row: Counter[str]() for row in ("all", "English", "Chinese", *samples)}
    for source, sample in samples.items():
        for ref, labels in sample["turns"].items():
            if ref not in texts[source]:
                raise SystemExit(f"{source} has no turn {ref}, which {path.name} labels. Use the publisher's files.")
            counts = score(texts[source][ref], labels, embed)
            for row in ("all", "Chinese" if source == "memorybank" else "English", source):
                totals[row] += counts
    print(f"\n{path.stem}\n{'':12}{'turns':>5}  {'precision (95% Wilson)':30}recall (95% Wilson)")
    for row, total in totals.items():
        precision = proportion(total["right"], total["statements"])
        print(f"{row:12}{total['turns']:5}  {precision:30}{proportion(total['recalled'], total['labels'])}")


def main() -> None:
    parser = argparse.ArgumentParser(description="Precision and recall of the distiller on model-labelled user turns.")
    parser.add_argument("data", type=Path, metavar="DATA_DIR")
    parser.add_argument("--wording", action="store_true", help="as with another embedding model than the default")
    arguments = parser.parse_args()
    data = arguments.data
    if missing := [source for source in READERS if not (data / source).is_dir()]:
        parser.error(f"{data} lacks these folders: {', '.join(missing)}")
    texts = {source: dict(shuffled_turns(data, source)) for source in READERS}
    report(LABELS / "distillation_held_out.json", texts, None if arguments.wording else open_embedder(Settings()).embed)


if __name__ == "__main__":
    main()
