"""Each protocol's shape for an error of our own. All keep `error.message` and `error.field`, as the other routes do."""

from longthread.records.native import Body

COMPLETIONS, MESSAGES, RESPONSES = "chat/completions", "messages", "responses"

_ANTHROPIC_TYPES = {
    401: "authentication_error",
    403: "permission_error",
    404: "not_found_error",
    409: "conflict_error",
    413: "request_too_large",
    429: "rate_limit_error",
    504: "timeout_error",
}


def protocol_of(path: str, *, anthropic: bool) -> str | None:
    """The protocol that a request's path belongs to. `anthropic` says that it came with that protocol's header."""
    if path == "/v1/models":
        return MESSAGES if anthropic else COMPLETIONS
    return next((each for each in (COMPLETIONS, MESSAGES, RESPONSES) if f"{path}/".startswith(f"/v1/{each}/")), None)


def error_body(protocol: str, status: int, message: str, code: str | None = None, field: str | None = None) -> Body:
    kind = "invalid_request_error" if status < 500 else "api_error"
    if protocol == MESSAGES:
        error = {"type": _ANTHROPIC_TYPES.get(status, kind), "message": message, "code": code, "field": field}
        return {"type": "error", "error": error}
    code = code or {401: "invalid_api_key", 429: "rate_limit_exceeded"}.get(status)
    return {"error": {"message": message, "type": kind, "code": code, "param": field, "field": field, "ids": []}}
