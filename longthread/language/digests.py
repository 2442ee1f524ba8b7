"""The wording of a digest: the gist of a request or a reply, and a digest as a few lines."""

import re
from collections.abc import Iterator

from longthread.language.frames import without_frames
from longthread.language.matching import LEFT_OUT
from longthread.language.prose import is_pleasantry, prose
from longthread.language.sentences import sentences
from longthread.language.tokens import TokenCounter
from longthread.records.sessions import Digest, Exchange

ASKED_CHARS, OUTCOME_CHARS = 240, 400
_MOST_FILES, _MOST_OPEN, _LEAST_SHARE = 6, 5, 0.35

_MARKUP = re.compile(r"^(?:[-*•>]\s+|#+\s*|\d+[.)、]\s*(?!\d))+|\*\*|(?<!\w)__|[✅✓❌]\s*")
_HEADING = re.compile(r"#+\s|\W*\*\*[^*]+\*\*\W*$")
_INTERJECTION = re.compile(
    r"(?:(?:certainly|sure(?: thing)?|of course|absolutely|great|perfect|excellent|awesome|ok(?:ay)?|alright|hm+|ah|oh"
    r"|wow|hi|hey|hello|got it|understood|(?:all )?done|no problem|(?:great|good|excellent) (?:question|catch|point)"
    r"|当然(?:可以|了)?|好的|没问题|明白了?|嗯+|你好|您好)(?:[!,.:！，。]+\s*|\s+[-–—]\s+|$))+",
    re.IGNORECASE,
)
# These sentences of an assistant offer help or announce what follows, and say nothing themselves.
_FORMULA = re.compile(
    r"^(?:let me|let's|I'll|no response requested|here(?:'s| is| are)(?=.*(?:[:…]$|summary))"
    r"|you(?:'re| are) (?:very )?welcome|thank|feel free|good luck"
    r"|(?:I(?:'d| would)? be |I'm )?(?:happy|glad|here|ready) to"
    r"|I (?:can|will) (?:\w+ )?help|(?:I )?hope (?:this|that))\b"
    r"|\b(?:let me know|anything else|(?:how|what) (?:else )?(?:can|may) I|what would you like)\b"
    r"|^(?:让我|以下是|下面是|不客气|不用谢|谢谢|很高兴|希望(?:这|以上|对))|随时.{0,6}(?:我|问)"
    r"|(?:还?有什么|其他).{0,8}(?:帮|问题|需要)",
    re.IGNORECASE,
)
_BEFORE_CODE = re.compile(r"[:：](?=\**\s{1,20}(?:```|\|))")
_OPTION = re.compile(r"\n\d\. +(.+)")
_CHOICE = re.compile(r"\b(?:which|prefer|these)\b|哪", re.IGNORECASE)
_WARM_UP = re.compile(r"\W*warm[- ]?up\W*", re.IGNORECASE)


def is_warm_up(text: str) -> bool:
    """Claude Code sends this word to fill a cache, with no person behind it."""
    return bool(_WARM_UP.fullmatch(text))


def is_formula(reply: str) -> bool:
    """True for a reply that only greets and offers help."""
    rest = (_INTERJECTION.sub("", sentence) for sentence in sentences(reply))
    return not re.search(r"[\d`]", reply) and all(is_pleasantry(each) or _FORMULA.search(each) for each in rest)


def gist_of_request(text: str) -> str:
    """Return the opening sentences, less greetings and what was pasted. Mere assent has no gist."""
    kept: list[str] = []
    for sentence, is_heading in _sentences(text):
        if is_heading and kept and not kept[-1].endswith((":", "：")):  # A pasted document goes on from here.
            break
        if not is_pleasantry(sentence) and not is_warm_up(sentence):
            kept.append(sentence)
    return _joined(kept, ASKED_CHARS)


def gist_of_reply(text: str) -> str:
    """Return the first sentences that state something: no heading, courtesy, question or lead-in to a list."""
    stating = (
        sentence
        for sentence, is_heading in _sentences(_BEFORE_CODE.sub("…", text))
        if not (is_heading or is_pleasantry(sentence) or _FORMULA.search(sentence) or sentence.endswith(("?", "？")))
        if not sentence.endswith((":", "：", "…")) or len(sentence.split()) > 5
    )
    return _joined(list(stating), OUTCOME_CHARS)


def closing_question(text: str) -> str | None:
    """A question that asks for a choice comes with the numbered options before it."""
    last = [sentence for sentence, _ in _sentences(text)][-1:]
    if not (last and last[0].endswith(("?", "？"))) or _FORMULA.search(last[0]):
        return None
    listed = _OPTION.findall(text, max(text.rfind("\n1. "), 0))
    options = [shortened(gist_of_request(each), 100) for each in listed if _CHOICE.search(last[0])]
    return shortened(last[0], ASKED_CHARS) + (f" ({' / '.join(options[:4])})" if any(options) else "")


def shortened(text: str, most: int) -> str:
    """Cut a text to `most` bytes, which tokens follow better than characters do, at a sentence's or a word's end."""
    if len(text.encode()) <= most:
        return text
    start = text.encode()[:most].decode(errors="ignore")
    if whole := re.match(rf"(?s).{{{len(start) // 2},}}(?:[.!?;](?= )|[。！？；])", start):
        return whole[0].rstrip(";；")
    return re.sub(r"\s+[!-~]*$", "", start).rstrip(" ,;:，、…") + "…"


def as_text(digest: Digest, tokens: int, counter: TokenCounter, folder: str = "") -> str:
    """Show a digest within `tokens`. The ends and the exchange with the most edits are the last to be cut."""
    files = [_file_name(path, folder) for path in digest.files[::-1][:_MOST_FILES]]
    ending = [f"Changed: {_listed(files, len(digest.files), ', ')}"] if files else []
    if still := digest.left_open:
        ending.append(f"Left open: {_listed(still[:_MOST_OPEN], len(still), '; ')}")
    shown, share = list(digest.exchanges), 1.0
    main = [*shown[:1], *shown[-1:], *sorted((each for each in shown if each.edits), key=lambda each: each.edits)[-1:]]
    while True:
        lines = [_line(each, share if each in main else share / 2) for each in shown]
        text, lesser = "\n".join([*lines, *ending]), [each for each in shown if each not in main]
        if counter.count(text) <= tokens or (share < _LEAST_SHARE and len(shown) < 3):
            return counter.head(text, tokens)
        if (lesser and share < 0.7) or share < _LEAST_SHARE:
            shown.remove(min(lesser or shown[1:-1], key=lambda each: (each.edits, bool(each.outcome), len(each.asked))))
        else:
            share *= 0.8


def _line(exchange: Exchange, share: float) -> str:
    sides = (exchange.speaker, exchange.asked, ASKED_CHARS), (exchange.replier, exchange.outcome, OUTCOME_CHARS)
    return "- " + " → ".join(
        f"{who}: {shortened(text, max(int(most * share), 100))}" for who, text, most in sides if text
    )


def _listed(items: list[str], total: int, joint: str) -> str:
    return joint.join(items) + (f" and {total - len(items)} more" if total > len(items) else "")


def _file_name(path: str, folder: str) -> str:
    """A path is given from the project's folder. One that lies elsewhere is given by its last two parts."""
    if folder and path.startswith(inside := f"{folder.rstrip('/')}/"):
        return path.removeprefix(inside)
    return path if path.count("/") < 3 else "/".join(["…", *path.split("/")[-2:]])


def _sentences(text: str) -> Iterator[tuple[str, bool]]:
    """Yield each sentence without markup and opening interjections, and whether it is a heading."""
    for written in prose(without_frames(text)):
        plain = " ".join(_MARKUP.sub("", written).split())
        if opening := _INTERJECTION.match(plain):
            plain = plain[opening.end() :]
        if re.search(r"[^\W\d]", plain) and LEFT_OUT not in plain:
            yield plain, bool(_HEADING.match(written))


def _joined(parts: list[str], most: int) -> str:
    """The items of a list have no full stops, so a semicolon parts them."""
    text = ""
    for sentence in parts[:20]:
        text += ("" if not text or text[-1] in "。！？；，" else " " if text[-1] in ".!?:;,：…" else "; ") + sentence
    return shortened(text, most).rstrip(":：")
