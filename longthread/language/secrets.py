"""Finds the secrets in a text, and masks them.

There are two strengths. Keys and tokens of known formats are always found. With `credentials=True`, so is whatever
only looks like a credential from the words around it, which suits tool traffic and would take too much from a chat.

Every read of stored text passes through here, so nothing is loaded, and each pattern is tried only where a plain
search has found a hint of it.
"""

import re
from bisect import bisect_right
from collections.abc import Iterator, Mapping
from typing import Any

from longthread.language.matching import Span, joined, replaced

MASK = "[secret]"

# These are the starts by which providers mark their keys. What follows must look random.
_PREFIXES = r"""
    sk- csk- [sr]k_ whsec_ gh[pousr]_ github_pat_ gl(?:pat|rt|dt|cbt|ptt|ft|oas|agent)- gl(?:c|sa)_ GR1348941 ATATT
    BBDC- xox[a-z][-.] xapp- AIza ya29\. GOCSPX- AQ\.Ab8 1//0 ABSK bedrock-api-key- LTAI AKID AKLT AKCp hf_ api_org_
    gsk_ xai- pplx- nvapi- r8_ tvly- fw_ fc- jina_ lsv2_ llx- pcsk_ tgp_v1_ wandb_v1_ npm_ pypi- rubygems_ CLOJARS_
    dckr_[po]at_ SG\. key-(?=\w{32}\b) xkeysib- mlsn\. re_(?=\w{8}_) shp(?:at|ca|pa|ss)_ sq0(?:atp|csp)- EAA[A-Z]
    FLWSECK[-_] do[opr]_v1_ dapi dp\.(?:pt|st|ct|sa)\. hv[sbr]\. HRKU- cf[ua]t_ vc[kapir]_ nf[pcou]_ rnd_ fo1_ fm[12]_
    sbp_ sb_secret_ pscale_ napi_ ntn_ secret_ lin_api_ figd_ PMAK- sntry[su]_ NRAK- phx_ pul- pnu_ tskey- CCIPAT_
    bk[au]a_ sgp_ sq[apu]_ ops_eyJ dt0c01\. SWMTKN- AGE-SECRET-KEY- apify_api_ sha256~ pat(?=\w{14}\.) pat-(?:na|eu)1-
    SK(?=[0-9a-f]{32}\b)
"""
_KEY_BYTES = bytes(ord("x" if re.match(r"[\w./:~+=-]", chr(byte), re.ASCII) else " ") for byte in range(256))
_LONG_RUN = re.compile(b"x" * 19 + b"x*")
_KNOWN = re.compile(
    rf"""(?<![A-Za-z0-9])(?:
        (?:{"|".join(_PREFIXES.split())})(?P<random>[\w+-]{{16,}}+(?:[./][\w+-]{{9,}}+)*+=*+)
      | (?:AKIA|ASIA|ABIA|ACCA)[A-Z0-9]{{16}}\b                                 # AWS
      | (?<![_-])eyJ[\w-]{{8,}}+\.[\w-]{{8,}}+\.[\w-]*+                         # JSON web tokens
      | \d{{8,10}}:AA[\w-]{{32,}}+                                              # Telegram
      | [MNO][\w-]{{23,27}}\.[\w-]{{6}}\.[\w-]{{27,}}+                          # Discord
      | [\w~.]{{3}}\dQ~[\w~.-]{{31,34}}                                         # Microsoft Entra
      | (?:hooks\.slack\.com/\w{{8,9}}|discord(?:app)?\.com/api/webhooks)/[\w/-]{{20,}}+
    )""",
    re.VERBOSE | re.ASCII,
)
# A key that was cut short has no last line, and a tool may have put a number before each line.
_PRIVATE_KEY = re.compile(
    r"""-----BEGIN[A-Z0-9 ]{0,30}PRIVATE\ KEY[A-Z ]{0,6}-----
        (?:(?:(?!-----).){0,120}?[A-Za-z0-9+/=]{30,}+)++
        (?:.{0,80}?-----END[A-Z0-9 ]{0,50}-----)?""",
    re.VERBOSE | re.DOTALL,
)
_URL_PASSWORD = re.compile(r"://(?:[^\s:/@\"'<>]{0,100}+:|(?=[A-Za-z0-9]{24,}+@))([^\s/\"'<>]{1,200})@[\w\[]")
_RANDOM_AFTER = re.compile(r"(?:[Bb]earer |Basic |(?:Account|SharedAccess)Key=)([\w+/.~-]{16,}+=*+)", re.ASCII)

_VALUE = r"""(?P<value>"[^"\n]{1,500}+"|'[^'\n]{1,500}+'|`[^`\n]{1,500}+`|[!#-&(-;=?-_a-~]{1,200}+)"""
_REST_OF_VALUE = re.compile(r"[!#-&(-;=?-_a-~]*")
_PASSWORD = r"pass(?:word|wd|phrase|code)|pwd|psk|(?<=[_.-])p(?:ass|w)|密[码碼]|口令"
_SURE = rf"{_PASSWORD}|secret|(?:api|access|private|master|signing|encryption|app)[ _-]?key|[密秘私]钥|令牌"
_VAGUE = r"token|key|pass|auth(?:orization)?|credentials?|session|sessid|sig(?:nature)?|salt"
_HINTS = re.compile(r"pass|pw|psk|secret|ap[ip]|access|priv|master|sig|encr|token|key|auth|cred|sess|salt|[密秘私口令]")
_NAMED = re.compile(
    rf"""(?:(?P<sure>{_SURE})|{_VAGUE})
        (?P<suffix>(?:[_-]?key)?(?:[_-][a-z0-9]{{1,12}}+){{0,2}}+\d?)
        (?P<sign>
            ["'`]?\]?\**(?::\ ?(?:str|string))?[ \t]{{0,40}}+(?::=|=>|:-|[:=：])(?![=:])\**[ \t]{{0,40}}+
          | >(?=[^<>]{{1,200}}+</) | ["']\s{{1,40}}+value= | ["']?\n\s{{1,40}}+value:[ ]
          | (?-i:(?<=[A-Z]))["'],\ ?(?=["'][^"'\n]{{1,200}}+["']\)) | \((?=["']) | \ ++\|\ ++ | [ \t]{{1,40}}+
        )(?={_VALUE})""",
    re.VERBOSE | re.IGNORECASE,
)
_TOLD = re.compile(
    rf"""(?:{_SURE}|token)
        (?: (?:\ [\w.@'-]{{1,40}}+){{0,5}}?\ (?:is|was|to|be|as)(?:\ now|\ still)?:?[ ]
          | [^\W!-~]{{0,5}}?[是为成][:：]?\ ? | (?<![ -~])
        )(?={_VALUE})""",
    re.VERBOSE | re.IGNORECASE,
)
# In each of these, the value is a password because of where it stands.
_PLACED = [
    (hints.split(), re.compile(before + _VALUE))
    for hints, before in {
        "mysql mariadb": r"m(?:ysql|ariadb)[^\n|;&]{0,200}? -p",
        "sshpass mongo login": r"(?:sshpass|mongo\w{0,7}|\w login)(?: [^\n|;&]{0,200}?)? -p ?",
        "redis-cli": r"redis-cli[^\n|;&]{0,200}? -a ",
        "sqlcmd mosquitto": r"(?:sqlcmd|mosquitto_)[^\n|;&]{0,200}? -P ",
        "ldap": r"ldap[^\n|;&]{0,200}? -w ",
        "curl": r"curl[^|;&]{0,400}? (?:-u|--user)[ =]?[\"']?[\w.@-]{1,80}+:",
        "identified password": r"(?:IDENTIFIED(?: WITH \w{1,40})? BY|identified by|PASSWORD|with password) (?=')",
        "requirepass pass: htpasswd": r"(?:requirepass |-pass(?:in|out)? pass:|htpasswd -\w?b\w? \S{1,200} \S{1,80} )",
        "login": r"login \S{1,80}\s{1,20}password ",
        "sudo -stdin": r"echo (?:-n )?(?=\S{1,200}+ ?\| ?(?:sudo -S|[^\n|]{0,200}?--password-stdin))",
        "auth=(": r"auth=\(['\"][^'\"\n]{1,80}['\"], ?(?=['\"])",
        ":5432:": r":5432:[\w*-]{1,63}:[\w*-]{1,63}:",
    }.items()
]
_COOKIES = re.compile(r"ookie[\"']?:? [\"']?([^\n\"']++)")
_COOKIE = re.compile(r"=([^\s;]{12,}+)")

# A name with such an ending says something about a secret, and does not hold one.
_ABOUT = re.compile(r"(?i)[_-](?:file|path|dir|ur[li]|name|ids?|type|len|length|m[ia][nx]|field|env|ref|stdin|policy)")
_PLACEHOLDER = re.compile(
    r"""(?ix)\$[{(].*|\$(?-i:[A-Z_][A-Z0-9_]*|[a-z_]+|\d)|[<\[{].*|%[a-z_]+%|%\(.*|%[sv]|\W+|x+|.*\.\.\.
      | [a-z_-]{1,9}[_-]|your[_ -].*|https?://.*|(?:/|~/|\./)(?-i:[a-z.][a-z0-9_.-]*|Users)/[\w./-]*
      | str|string|text|bytes|int|bool(?:ean)?|any|none|null|nil|undefined|true|false|yes|no
      | required|optional|empty|redacted|hidden|disabled|value|pass(?:word|wd)?|pwd|secret|token"""
)
_CODE = re.compile(r"[A-Za-z_][\w.:]*[(\[].*|[&*!]?[A-Za-z_]\w*(?:\??\.[A-Za-z_]\w*)+!?")
_PIECE = re.compile(r"[A-Z]?[a-z]+|[A-Z]+|[0-9]+")
_SPEAKABLE = re.compile(r"(?i:(?=.*[aeiouy])(?!.*[^aeiouy]{4}.|.*[qj][^aeiou]))[A-Z]?[a-z]{2,15}")
_WORD = re.compile(r"[\w+!#$%^*~-]{8,}+", re.ASCII)
_RUN_OF_ASCII = re.compile("[!-~]{8,}")
_REACH, _LONGEST_WORD = 700, 64  # No pattern reaches farther from a name to its value.
_ESCAPE = re.compile(r'\\(?:\\{0,6}+([nrt"/])|\\?u([0-9a-fA-F]{4}))')


def secret_spans(text: str, *, credentials: bool = False) -> list[Span]:
    """Return the start and end of each secret, in order and without overlaps. The text may be JSON."""
    plain = _ESCAPE.sub(_unescaped, text)
    found = [*_known(plain), *(_credentials(plain) if credentials else ())]
    if not found:
        return []
    # A secret that was named once is a secret wherever else it stands.
    values = {value for start, end in found if _is_random(value := plain[start:end])}
    found += [word.span() for word in _WORD.finditer(plain) if word[0] in values]
    spans = joined(found)
    return spans if len(plain) == len(text) else _before_unescaping(text, spans)


def touches_secret(text: str, span: Span, *, credentials: bool = False) -> bool:
    """True if masking would change this span. The whole text is scanned only if something far off could decide that."""
    start, end = span
    first, line_end = max(start - _REACH, 0), text.find("\n", end, end + _REACH)
    near = text[first : end + _REACH if line_end < 0 else line_end + 1]
    runs = _RUN_OF_ASCII.finditer(text, max(start - _LONGEST_WORD, 0), end + _LONGEST_WORD)
    own = [run[0] for run in runs if run.start() < end and start < run.end()]
    if "-----BEGIN" in text or any(
        len(run) >= _LONGEST_WORD or any(map(_is_random, _WORD.findall(run))) for run in own
    ):
        first, near = 0, text
    return any(a < end - first and start - first < b for a, b in secret_spans(near, credentials=credentials))


def masked(text: str, *, credentials: bool = False) -> str:
    """Replace each secret by `MASK`. Masking a second time changes nothing."""
    return replaced(text, dict.fromkeys(secret_spans(text, credentials=credentials), MASK))


def masked_json(value: Any, *, credentials: bool = False) -> Any:
    """Mask every string in a JSON value. A string's key counts as its name, as in {"password": "..."}."""
    if isinstance(value, list):
        return [masked_json(item, credentials=credentials) for item in value]
    if isinstance(value, Mapping):
        return {
            key: MASK if credentials and _holds_secret(key, item) else masked_json(item, credentials=credentials)
            for key, item in value.items()
        }
    return masked(value, credentials=credentials) if isinstance(value, str) else value


def masked_message(body: Mapping[str, Any], *, credentials: bool = False) -> dict[str, Any]:
    """Mask what an OpenAI chat message says. Credentials in a tool's call or result are masked in any case."""
    strengths = {"content": credentials or body.get("role") in ("tool", "function"), "refusal": credentials}
    strengths |= {"tool_calls": True, "function_call": True}
    return {key: masked_json(it, credentials=strengths[key]) if key in strengths else it for key, it in body.items()}


def _holds_secret(key: str, item: object) -> bool:
    return isinstance(item, str) and (len(key) + 3, len(key) + 3 + len(item)) in _credentials(f'{key}: "{item[:500]}"')


def _known(text: str) -> Iterator[Span]:
    for run in _LONG_RUN.finditer(text.encode("ascii", "replace").translate(_KEY_BYTES)):
        keys = _KNOWN.finditer(text, *run.span())
        yield from (key.span() for key in keys if not key["random"] or _is_key(key["random"]))
    yield from (key.span() for key in _PRIVATE_KEY.finditer(text))
    yield from (url.span(1) for url in _URL_PASSWORD.finditer(text) if not _PLACEHOLDER.fullmatch(url[1]))
    if "earer " in text or "Basic " in text or "Key=" in text:
        yield from (token.span(1) for token in _RANDOM_AFTER.finditer(text) if _is_random(token[1]))


def _is_key(rest: str) -> bool:
    """True if what follows a provider's prefix is no name, and no placeholder such as a row of x."""
    return _is_random(rest) or (re.search(r"[A-Za-z0-9]{24}", rest[:100]) is not None and len(set(rest[:100])) > 9)


def _credentials(text: str) -> Iterator[Span]:
    lowered = text.replace("İ", "i").lower()  # That letter alone would grow longer.
    end = 0
    for hint in _HINTS.finditer(lowered):
        if hint.start() >= end and (span := _named_value(text, hint.start()) or _told_value(text, hint.start())):
            # Only the start of a long value was judged, so it is extended to its end.
            rest = _REST_OF_VALUE.match(text, span[1]) if span[1] - span[0] >= 190 else None
            end = rest.end() if rest else span[1]
            yield span[0], end
    for hints, pattern in _PLACED:
        if any(hint in lowered for hint in hints):
            values = map(_value, pattern.finditer(text))
            yield from (span for value, span in values if not _PLACEHOLDER.fullmatch(value))
    for header in _COOKIES.finditer(text):
        yield from (each.span(1) for each in _COOKIE.finditer(text, *header.span(1)) if _is_random(each[1]))


def _told_value(text: str, start: int) -> Span | None:
    """Return where the value stands in a sentence such as "the password is ...", if one starts here."""
    if not (found := _TOLD.match(text, start)):
        return None
    value, span = _value(found)
    return span if _is_unlike_a_word(value) and not _is_reference(value) else None


def _named_value(text: str, start: int) -> Span | None:
    """Return where the value stands, if a name starts here and holds a secret."""
    if not (found := _NAMED.match(text, start)) or _ABOUT.search(found["suffix"]):
        return None
    value, span = _value(found)
    return span if _is_secret(found, value, span) else None


def _is_secret(found: re.Match[str], value: str, span: Span) -> bool:
    """The vaguer the name is, the more the value itself must look like a secret."""
    text, sign, quoted = found.string, found["sign"], span[0] > found.start("value")
    before, name = text[max(0, found.start() - 40) : found.start()], text[found.start() : found.start("sign")]
    is_variable = sign == "=" and name.isupper()
    is_literal = quoted or (is_variable and not re.search(r"[(\[]", value))
    if len(value) < 4 or (_PLACEHOLDER.fullmatch(value) if is_literal else _is_reference(value)):
        return False
    is_flag = re.search(r"(?:\s--?|ENV )[\w-]*$", before) is not None
    if not is_flag and sign.strip() in ("", "|"):
        return bool(found["sure"]) and not before.endswith("/") and _is_unlike_a_word(value)
    if not found["sure"] and not (is_variable and name in ("TOKEN", "PASS")):
        is_prose = ":" in sign and not quoted and name.lower() == "session"
        return not is_prose and len(value) >= 10 and _is_random(value)
    if quoted:
        return not re.search(rf"(?i)\s.*(?:{_SURE})|(?:{_SURE}).*\s|[^ -~]", value)
    if is_variable or _is_unlike_a_word(value):
        return True
    # A bare word may be a variable or the start of a sentence.
    ends_there = is_flag or re.match(r"[ \t]*(?:[\r\n#<\"'&]|$)|;\w", text[span[1] : span[1] + 40]) is not None
    return ends_there and not re.search(r"[a-z][A-Z_]|[A-Z]_", value)


def _value(found: re.Match[str]) -> tuple[str, Span]:
    """Return a matched value and its span, without its quotes or what follows it in a URL, a call or a sentence."""
    value, start = found["value"], found.start("value")
    if value[0] in "\"'`":
        value, start = value[1:-1], start + 1
    else:
        value = re.split(r"[&;,](?=[\w ]{1,30}=)", value, maxsplit=1)[0].rstrip(".,;:)]}\\") or value
    return value, (start, start + len(value))


def _is_reference(value: str) -> bool:
    """True for code or a placeholder that stands where a secret would."""
    return bool(_PLACEHOLDER.fullmatch(value) or (_CODE.fullmatch(value) and not re.search(r"\d[A-Za-z]", value)))


def _is_random(value: str) -> bool:
    """True if digits, capitals and small letters take turns, and most of them make no words."""
    start = value[:64]
    if not start.isascii() or not re.search(r"[a-z][A-Z]|[0-9][A-Za-z]|[A-Za-z][0-9]", start) or " " in value:
        return False
    pieces = _PIECE.findall(start.lower() if start.isupper() else start)
    in_words = sum(len(piece) for piece in pieces if _SPEAKABLE.fullmatch(piece))
    changes = len(re.findall(r"\d[A-Za-z]|[a-z][A-Z]{2}", start))
    return len(pieces) >= 3 and (changes > 2 or in_words < 0.6 * sum(map(len, pieces)))


def _is_unlike_a_word(value: str) -> bool:
    """True for what people choose as passwords: letters with digits or symbols, a row of digits, or a random text."""
    chosen = re.fullmatch(r"(?=.*[A-Za-z])(?=.*(?:[0-9!@#$%^&]|\*\w))[!-~]{6,200}|[0-9]{6,20}", value)
    return chosen is not None or (len(value) >= 8 and _is_random(value))


def _unescaped(escape: re.Match[str]) -> str:
    return chr(int(escape[2], 16)) if escape[2] else {"n": "\n", "r": "\r", "t": "\t"}.get(escape[1], escape[1])


def _before_unescaping(text: str, spans: list[Span]) -> list[Span]:
    """Move spans from the unescaped text to `text`, in which each escape is longer than its one character."""
    ends, shifts = [0], [0]
    for escape in _ESCAPE.finditer(text):
        shifts.append(shifts[-1] + len(escape[0]) - 1)
        ends.append(escape.end() - shifts[-1])
    return [(a + shifts[bisect_right(ends, a) - 1], b + shifts[bisect_right(ends, b) - 1]) for a, b in spans]
