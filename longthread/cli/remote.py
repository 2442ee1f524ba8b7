"""A running server, behind the few methods of `Longthread` that the commands use."""

from collections.abc import Mapping, Sequence
from typing import Any
from urllib.parse import quote

import httpx

from longthread.errors import ConflictError, InvalidInputError, NotFoundError, UnavailableError
from longthread.records.archives import Restored
from longthread.records.base import Page, check_id, to_json
from longthread.records.context import Context, SearchResults
from longthread.records.messages import Added, Message, Status
from longthread.records.sessions import Session
from longthread.records.state import State
from longthread.settings import load_settings


class Remote:
    def __init__(self, url: str) -> None:
        key = load_settings().api_key
        headers = {"Content-Type": "application/json"}
        if key is not None:
            headers["Authorization"] = f"Bearer {key.get_secret_value()}"
        self._url = (url if "://" in url else f"http://{url}").rstrip("/")
        self._http = httpx.Client(headers=headers, timeout=httpx.Timeout(300, connect=10))
        self.sessions = _Sessions(self)
        self.state = _State(self)

    def close(self) -> None:
        self._http.close()

    def prepare(self) -> None:
        """Fail now if the server cannot be reached."""
        self.call("GET", "/healthz")

    def add(
        self, user_id: str, session_id: str, messages: Sequence[Message | Mapping[str, Any]], **options: Any
    ) -> Added:
        sent = [each.model_dump(exclude_unset=True) if isinstance(each, Message) else each for each in messages]
        return Added(**self.call("POST", f"{path(user_id, session_id)}/messages", {"messages": sent, **options}))

    def import_user(self, user_id: str, archive: Mapping[str, Any]) -> Restored:
        return Restored(**self.call("POST", f"{path(user_id)}/archive", archive))

    def messages(self, user_id: str, session_id: str, **paging: Any) -> Page[Message]:
        body = self.call("GET", f"{path(user_id, session_id)}/messages", query=paging)
        return Page[Message](items=body["messages"], next_cursor=body["next_cursor"])

    def status(self, user_id: str) -> Status:
        return Status(**self.call("GET", f"{path(user_id)}/status"))

    def search(self, user_id: str, query: str, **options: Any) -> SearchResults:
        return SearchResults(**self.call("POST", f"{path(user_id)}/search", {"query": query, **options}))

    def context(self, user_id: str, input: str, **options: Any) -> Context:
        return Context(**self.call("POST", f"{path(user_id)}/context", {"input": input, **options}))

    def call(self, method: str, route: str, body: object = None, query: Mapping[str, Any] | None = None) -> Any:
        content = None if body is None else to_json(body)
        params = {name: value for name, value in (query or {}).items() if value is not None}
        try:
            response = self._http.request(method, self._url + route, content=content, params=params)
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            raise UnavailableError(
                f"Cannot reach {self._url}: {error}. Check the URL, or start the server with `longthread serve`."
            ) from None
        try:
            answer = response.json()
            if response.is_success:
                return answer
            problem = answer["error"]
            message, field = problem["message"], problem["field"]
        except (ValueError, LookupError, TypeError):
            raise UnavailableError(
                f"{self._url} answered with status {response.status_code}, and not as Longthread does. Check the URL."
            ) from None
        if response.status_code == 409:
            raise ConflictError(message, field=field, ids=problem["ids"])
        if response.status_code == 401:
            message = f"{self._url} needs a valid key. Set LONGTHREAD_API_KEY."
        kind = {404: NotFoundError, 413: InvalidInputError, 422: InvalidInputError}.get(
            response.status_code, UnavailableError
        )
        raise kind(message, field=field)


class _Sessions:
    def __init__(self, remote: Remote) -> None:
        self._remote = remote

    def list(self, user_id: str, **paging: Any) -> Page[Session]:
        body = self._remote.call("GET", f"{path(user_id)}/sessions", query=paging)
        return Page[Session](items=body["sessions"], next_cursor=body["next_cursor"])

    def load(self, user_id: str, snapshot: Mapping[str, Any], *, session_id: str | None = None) -> Added:
        route = f"{path(user_id, session_id or snapshot['session']['id'])}/snapshot"
        return Added(**self._remote.call("PUT", route, snapshot))


class _State:
    def __init__(self, remote: Remote) -> None:
        self._remote = remote

    def update(self, user_id: str, session_id: str, **changes: Any) -> State:
        return State(**self._remote.call("PATCH", f"{path(user_id, session_id)}/state", changes))


def path(user_id: str, session_id: str | None = None) -> str:
    user = f"/v1/users/{_segment(user_id, 'user_id')}"
    return user if session_id is None else f"{user}/sessions/{_segment(session_id, 'session_id')}"


def _segment(value: str, field: str) -> str:
    """Dots too, or the id ".." would climb the path."""
    return quote(check_id(value, field), safe="").replace(".", "%2E")
