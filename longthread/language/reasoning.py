"""The marks that models and chat apps put around a model's reasoning."""

import re

# A server without a reasoning parser leaves the model's own markers in the content.
MARKERS = {
    "<think>": "</think>",  # DeepSeek, Qwen, MiniMax, SmolLM3
    "<thinking>": "</thinking>",
    "<thought>": "</thought>",
    "<reasoning>": "</reasoning>",
    "<seed:think>": "</seed:think>",  # Seed-OSS
    "[THINK]": "[/THINK]",  # Magistral
    "◁think▷": "◁/think▷",  # Kimi
    "<|channel>thought": "<channel|>",  # Gemma
    "<|channel|>analysis": "<|channel|>final<|message|>",  # gpt-oss
    "<|begin_of_thought|>": "<|end_of_thought|>",  # OpenThinker
}
_WORD = r"(?:think(?:ing)?|thoughts?|reasoning)"
_SUMMARY = (
    r"(?:<\w{1,8}>)?[^\w<]{0,8}(?:(?:show |view )?(?:thinking|thoughts?|reasoning)(?: process| for [^<]{1,30})?"
    r"|已?(?:深度)?思考[^<]{0,20}|思维链|推理过程)[^\w<]{0,8}(?:</\w{1,8}>)?"
)
_PAIRS = [
    *((re.escape(opening), re.escape(closing)) for opening, closing in MARKERS.items()),
    (rf"<(?:ant|mm:)?{_WORD}(?: [^<>\n]{{0,200}})?>", rf"</(?:ant|mm:)?{_WORD}>"),
    (r"""<details\s[^<>]{0,200}?type=["']reasoning["'][^<>]{0,200}>""", "</details>"),  # Open WebUI
    (rf"<details[^<>]{{0,200}}>\s{{0,20}}<summary>{_SUMMARY}</summary>", "</details>"),  # Dify, and exporters
    (rf":::{_WORD}\b", r":::"),  # LibreChat
    (rf"```{_WORD}\n", r"(?m:^```$)"),
    (r"\A\*?Thinking\.\.\.\*?\n+>", r"\n\n(?!>)"),  # Poe
    (r"\AThinking\.\.\.\n(?=(?s:.*)\.\.\.done thinking\.)", r"\.\.\.done thinking\."),  # Ollama's command line
]
_CLOSINGS = [re.compile(closing, re.I) for _, closing in _PAIRS]
_MARK = re.compile(
    r"(?=[<\[◁:`~]|\A)(?:"
    + "|".join(f"({opening})" for opening, _ in _PAIRS)
    + r"|(?P<fence>```|~~~)|(?P<end></think>|</thinking>|</seed:think>|◁/think▷))",
    re.I,
)
_SENTENCE_END = re.compile(r"(?:\A|[\n.!?>。！？])[ \t]*\Z")
_ANSWER = re.compile(r"\A(?:<answer>(.*)</answer>|<\|begin_of_solution\|>(.*)<\|end_of_solution\|>)\Z", re.S)


def without_reasoning(reply: str) -> str:
    """A saved reply without its reasoning. Marks that it only mentions, in a sentence or in code, stay."""
    kept: list[str] = []
    start = at = 0
    in_code = mentioned = False
    unclosed: set[int] = set()
    while mark := _MARK.search(reply, at):
        at, pair = mark.end(), (mark.lastindex or 0) - 1
        if mark["fence"]:
            in_code ^= True
        elif in_code or pair in unclosed:
            continue
        elif mark["end"]:
            # Some chat templates open the reasoning in the prompt, so that the reply has only its end.
            before = reply[mark.start() - 1 : mark.start()]
            is_apart = before in ("", "\n", ".", "。") or (before != " " and reply.startswith("\n", at))
            if not start and not mentioned and is_apart:
                start = at
        elif not _SENTENCE_END.search(reply[max(start, mark.start() - 20) : mark.start()]):
            mentioned = True
        elif closing := _CLOSINGS[pair].search(reply, at):
            kept.append(reply[start : mark.start()])
            start = at = closing.end()
        elif not reply[start : mark.start()].strip():  # The reply was cut off before it began.
            start = at = len(reply)
        else:
            unclosed.add(pair)
    if not start:
        return reply
    answer = "\n\n".join(piece for part in (*kept, reply[start:]) if (piece := part.strip()))
    return (wrapped[1] or wrapped[2] or "").strip() if (wrapped := _ANSWER.match(answer)) else answer
