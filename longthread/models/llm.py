"""The optional LLM, behind any OpenAI-compatible endpoint. Every caller has a built-in path to fall back on."""

import json
import logging
import re
import time
from collections.abc import Callable, Mapping, Sequence
from email.utils import parsedate_to_datetime
from typing import Any, TypeVar

import httpx
from tenacity import RetryCallState, Retrying, retry_if_exception, stop_after_attempt

from longthread.errors import UnavailableError
from longthread.language.reasoning import MARKERS
from longthread.records.base import require_json, storable, to_json
from longthread.settings import LlmTask, Settings, below

_ATTEMPTS = 3
_REST_SECONDS = 30
"""After an outage, calls fail at once for this long, so that a backlog does not wait out one timeout per job."""
_LONGEST_PAUSE, _LONGEST_REST = 60, 3600
"""A `Retry-After` up to the first is waited out. After a longer one, calls fail at once until it has passed."""
_MOST_BYTES = 4_000_000
_ROOM_TO_THINK = (8192, 2048, 0)
"""Added to an answer's limit, as reasoning counts against it. The next is tried if the endpoint finds one too large."""
_ABOUT_LENGTH = re.compile(rb"token|context|length", re.IGNORECASE)
_OTHER_NAME = re.compile(rb"(?:use|support)[^{}]{0,80}max_completion_tokens", re.IGNORECASE)
_OPENING, _CLOSING = (re.compile("|".join(map(re.escape, each)), re.I) for each in (MARKERS, MARKERS.values()))
_WRAPPING = re.compile(r"\A<answer>|(?:</answer>|<\|return\|>|<\|end\|>)\Z")
_CUT_OFF = ("length", "model_length", "max_tokens")

T = TypeVar("T")

log = logging.getLogger(__name__)


class _UnfinishedError(Exception):
    """The model did not get to the end of its answer. The text says why."""


class Llm:
    def __init__(self, settings: Settings) -> None:
        key = settings.llm_api_key
        self.tasks = settings.llm_tasks
        self._model = settings.llm_model
        self._timeout = settings.llm_timeout_seconds
        self._url = below(settings.llm_base_url or "", "chat/completions")
        self._http = httpx.Client(headers={"Authorization": f"Bearer {key.get_secret_value()}"} if key else {})
        self._limit_field = "max_tokens"
        self._resting = {False: (0.0, ""), True: (0.0, "")}  # by `hurry`: until when, and why
        self._failures: dict[LlmTask, str] = {}

    def notices(self) -> list[str]:
        """One for each task whose latest call failed."""
        return [notice for _, notice in sorted(self._failures.items())]

    def notice(self, task: LlmTask) -> str | None:
        return self._failures.get(task)

    def attempt(
        self, task: LlmTask, system: str, user: str, read: Callable[[str], T], *, max_tokens: int, hurry: bool = False
    ) -> T | None:
        """The answer as `read` understands it, or None if the task is off, the call fails or `read` raises ValueError.

        `max_tokens` is for the answer alone. `hurry` is for a waiting request: one try, of at most five seconds.
        """
        if task not in self.tasks:
            return None
        messages = [{"role": "system", "content": system}, {"role": "user", "content": user}]
        try:
            result = read(self._call(messages, max_tokens, hurry))
        except (UnavailableError, _UnfinishedError, ValueError) as error:
            flaw = error if isinstance(error, _UnfinishedError) else "was not in the form asked for"
            cause = error if isinstance(error, UnavailableError) else f"The LLM's answer {flaw}."
            notice = f"The built-in path answered for {task}. {cause}"
            if notice != self.notice(task):
                log.warning("%s", notice)
            self._failures[task] = notice
            return None
        self._failures.pop(task, None)
        return result

    def chat(self, messages: Sequence[Mapping[str, Any]], *, max_tokens: int) -> str:
        """An unfinished answer counts as an empty one."""
        try:
            return self._call(messages, max_tokens, hurry=False)
        except _UnfinishedError as error:
            log.warning("The LLM's answer %s.", error)
            return ""

    def close(self) -> None:
        self._http.close()

    def _call(self, messages: Sequence[Mapping[str, Any]], max_tokens: int, hurry: bool) -> str:
        until, cause = max(self._resting[False], self._resting[hurry])
        if time.monotonic() < until:
            raise UnavailableError(cause)
        retrying = Retrying(
            retry=retry_if_exception(_may_pass),
            stop=stop_after_attempt(1 if hurry else _ATTEMPTS),
            wait=_pause,
            reraise=True,
        )
        try:
            return retrying(self._ask, messages, max_tokens, min(self._timeout, 5) if hurry else self._timeout)
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            why = error.response.status_code if isinstance(error, httpx.HTTPStatusError) else type(error).__name__
            setting = "TIMEOUT_SECONDS" if isinstance(error, httpx.ReadTimeout) and not hurry else "BASE_URL"
            cause = f"The LLM did not answer ({why}). Check LONGTHREAD_LLM_{setting}."
            # Kept apart, because a model too slow for a waiting request may still do for the background.
            rest = min(max(_REST_SECONDS, _retry_after(error)), _LONGEST_REST)
            self._resting[hurry] = (time.monotonic() + rest, cause)
            raise UnavailableError(cause) from None

    def _ask(self, messages: Sequence[Mapping[str, Any]], max_tokens: int, timeout: float) -> str:
        for room in _ROOM_TO_THINK:
            response, received = self._post(messages, max_tokens + room, timeout)
            if response.status_code not in (400, 413, 422) or not _ABOUT_LENGTH.search(received):
                break
            if self._limit_field == "max_tokens" and _OTHER_NAME.search(received):
                self._limit_field = "max_completion_tokens"  # Newer OpenAI models know the limit by this name only.
                return self._ask(messages, max_tokens, timeout)
        if response.is_client_error and response.status_code not in (408, 429):
            raise _refusal(f"refused the request with status {response.status_code}")
        response.raise_for_status()
        return _answer_in(received)

    def _post(self, messages: Sequence[Mapping[str, Any]], limit: int, timeout: float) -> tuple[httpx.Response, bytes]:
        body = to_json({"model": self._model, "messages": list(messages), self._limit_field: limit})
        deadline, received = time.monotonic() + timeout, bytearray()
        headers = {"Content-Type": "application/json"}
        with self._http.stream("POST", self._url, content=body, headers=headers, timeout=timeout) as response:
            for piece in response.iter_bytes():
                received += piece
                if time.monotonic() > deadline or len(received) > _MOST_BYTES:
                    raise httpx.ReadTimeout("the answer does not end")
        return response, bytes(received)


def _answer_in(completion: bytes) -> str:
    """The answer without the model's reasoning."""
    try:
        choice = json.loads(completion)["choices"][0]
        if (reason := str(choice.get("finish_reason")).lower()) in _CUT_OFF:
            raise _UnfinishedError("was cut off at its token limit")
        if reason == "content_filter":
            raise _UnfinishedError("was stopped by a content filter")
        if isinstance(content := choice["message"]["content"], list):  # Mistral sends thinking and text as parts.
            content = "".join(part["text"] for part in content if part["type"] == "text")
        text = storable(content)
    except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
        raise _refusal("answered with something other than a chat completion") from None
    # Some chat templates open the reasoning in the prompt, so that the reply has only its end.
    answer = _CLOSING.split(text)[-1].strip()
    if _OPENING.search(answer):
        raise _UnfinishedError("ended while the model was still reasoning")
    return _WRAPPING.sub("", answer).strip()


def _refusal(what: str) -> UnavailableError:
    return UnavailableError(f"The LLM {what}. Check the LONGTHREAD_LLM_* settings.")


def _may_pass(error: BaseException) -> bool:
    return isinstance(error, httpx.HTTPError) and _retry_after(error) <= _LONGEST_PAUSE


def _pause(state: RetryCallState) -> float:
    return max(0.25 * state.attempt_number**2, _retry_after(state.outcome and state.outcome.exception()))


def _retry_after(error: object) -> float:
    """The seconds for which the endpoint asks to be left alone, which it gives as a number or as a date."""
    asked = error.response.headers.get("Retry-After", "") if isinstance(error, httpx.HTTPStatusError) else ""
    try:
        return float(asked) if asked[:1].isdigit() else parsedate_to_datetime(asked).timestamp() - time.time()
    except (ValueError, OverflowError):
        return 0


def json_object(answer: str) -> dict[str, Any]:
    """The JSON object in an answer, which models like to wrap in prose or a code fence."""
    try:
        found: dict[str, Any] = json.JSONDecoder().raw_decode(answer, answer.index("{"))[0]
    except RecursionError:
        raise ValueError("nested too deeply") from None
    return require_json(found)


def connect_llm(settings: Settings) -> Llm | None:
    """None unless both an endpoint and a model are named."""
    return Llm(settings) if settings.llm_base_url and settings.llm_model else None
