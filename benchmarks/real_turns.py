"""What is inferred from turns that real people typed: `python benchmarks/real_turns.py DATA`.

DATA/turns holds files of JSON Lines with a turn's "session" and "text". "lasting" is "yes" where the turn clearly says
something that lasts, and "either" where judges would differ. A memory is right if its turn has either mark, and recall
counts the clear ones. "forget" marks a turn that may be a request to forget. DATA/unlabelled holds text files with one
turn a line, for which only the requests to forget are counted.
"""

import argparse
import json
from collections import Counter, defaultdict
from collections.abc import Iterator
from pathlib import Path

from longthread.memory.reading import readings


def outcomes(file: Path) -> Iterator[tuple[str, str]]:
    """Each outcome, with the words that it is about."""
    sessions = defaultdict(list)
    for at, line in enumerate(filter(None, file.read_text(encoding="utf-8").split("\n"))):
        turn = json.loads(line) if file.suffix == ".jsonl" else {"session": at, "text": line, "lasting": "unjudged"}
        sessions[turn["session"]].append(turn)
    for turns in sessions.values():
        for turn, reading in zip(turns, readings([turn["text"] for turn in turns]), strict=True):
            mark, memories = turn.get("lasting"), [each for each in reading.statements if each.sure]
            yield "turns", ""
            for each in memories if mark != "unjudged" else ():
                yield ("right" if mark else f"wrong {each.kind}"), each.text
            if mark == "yes":
                yield ("found" if memories else "missed"), turn["text"]
            if reading.forgets and "forget" not in turn:
                yield "wrong hiding", turn["text"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("data", type=Path, metavar="DATA")
    parser.add_argument("--show", action="store_true", help="print each mistake")
    args = parser.parse_args()
    total: Counter[str] = Counter()
    for file in sorted([*args.data.glob("turns/*.jsonl"), *args.data.glob("unlabelled/*.txt")]):
        counts: Counter[str] = Counter()
        for outcome, text in outcomes(file):
            counts[outcome] += 1
            if args.show and outcome.startswith(("wrong", "missed")):
                print(f"    {outcome}: {' '.join(text.split())[:160]}")
        print(f"{file.stem}: {dict(sorted(counts.items()))}")
        total += counts
    made = total["right"] + sum(total[f"wrong {kind}"] for kind in ("fact", "preference", "instruction"))
    clear = total["found"] + total["missed"]
    precision, recall = total["right"] / max(made, 1), total["found"] / max(clear, 1)
    print(f"precision {precision:.2f} of {made}, recall {recall:.2f} of {clear}")


if __name__ == "__main__":
    main()
