"""The optional LLM, behind any OpenAI-compatible endpoint. Every caller has a built-in path to fall back on."""

import json
import logging
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any, TypeVar

import httpx

from longthread.errors import UnavailableError
from longthread.records.base import require_json, storable, to_json
from longthread.settings import LlmTask, Settings, below

_ATTEMPTS = 3
_REST_SECONDS = 30
"""After an outage, calls fail at once for this long, so that a backlog does not wait out one timeout per job."""
_MOST_BYTES = 4_000_000

T = TypeVar("T")

log = logging.getLogger(__name__)


class _RefusedError(Exception):
    """The endpoint answered, with something that a retry would not change."""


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

        `hurry` is for a request that is waiting: one try, of at most five seconds.
        """
        if task not in self.tasks:
            return None
        messages = [{"role": "system", "content": system}, {"role": "user", "content": user}]
        try:
            result = read(self._call(messages, max_tokens, hurry))
        except (UnavailableError, ValueError) as error:
            cause = error if isinstance(error, UnavailableError) else "The LLM's answer was not in the form asked for."
            notice = f"The built-in path answered for {task}. {cause}"
            if notice != self.notice(task):
                log.warning("%s", notice)
            self._failures[task] = notice
            return None
        self._failures.pop(task, None)
        return result

    def complete(self, system: str, user: str, *, max_tokens: int) -> str:
        messages = [{"role": "system", "content": system}, {"role": "user", "content": user}]
        return self.chat(messages, max_tokens=max_tokens)

    def chat(self, messages: Sequence[Mapping[str, Any]], *, max_tokens: int) -> str:
        return self._call(messages, max_tokens, hurry=False)

    def close(self) -> None:
        self._http.close()

    def _call(self, messages: Sequence[Mapping[str, Any]], max_tokens: int, hurry: bool) -> str:
        until, cause = max(self._resting[False], self._resting[hurry])
        if time.monotonic() < until:
            raise UnavailableError(cause)
        for attempt in range(1 if hurry else _ATTEMPTS):
            time.sleep(0.25 * attempt**2)
            try:
                return self._post(messages, max_tokens, min(self._timeout, 5) if hurry else self._timeout)
            except _RefusedError as error:
                raise UnavailableError(f"The LLM {error}. Check the LONGTHREAD_LLM_* settings.") from None
            except (httpx.HTTPError, httpx.InvalidURL) as error:
                why = error.response.status_code if isinstance(error, httpx.HTTPStatusError) else type(error).__name__
                cause = f"The LLM did not answer ({why}). Check LONGTHREAD_LLM_BASE_URL."
        # Kept apart, because a model too slow for a waiting request may still do for the background.
        self._resting[hurry] = (time.monotonic() + _REST_SECONDS, cause)
        raise UnavailableError(cause)

    def _post(self, messages: Sequence[Mapping[str, Any]], max_tokens: int, timeout: float) -> str:
        body = to_json({"model": self._model, "messages": list(messages), self._limit_field: max_tokens})
        deadline, received = time.monotonic() + timeout, bytearray()
        headers = {"Content-Type": "application/json"}
        with self._http.stream("POST", self._url, content=body, headers=headers, timeout=timeout) as response:
            for piece in response.iter_bytes():
                received += piece
                if time.monotonic() > deadline or len(received) > _MOST_BYTES:
                    raise httpx.ReadTimeout("the answer does not end")
        if response.status_code == 400 and self._limit_field == "max_tokens" and b"max_completion_tokens" in received:
            self._limit_field = "max_completion_tokens"  # newer OpenAI models know the limit by this name only
            return self._post(messages, max_tokens, timeout)
        if response.is_client_error and response.status_code not in (408, 429):
            raise _RefusedError(f"refused the request with status {response.status_code}")
        response.raise_for_status()
        try:
            text = json.loads(received)["choices"][0]["message"]["content"]
            return storable(text).rpartition("</think>")[2].strip()
        except (ValueError, LookupError, TypeError, RecursionError):
            raise _RefusedError("answered with something other than a chat completion") from None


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
