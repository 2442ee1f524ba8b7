"""Makes a tool of a function: its description for a model, and the reading of the arguments that a model sends."""

import inspect
import json
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime
from functools import cached_property
from typing import Any, TypeAlias

from pydantic import BaseModel, create_model

from longthread.client.calls import Blocking
from longthread.client.methods import Methods
from longthread.client.operation import Access
from longthread.errors import InvalidInputError, refusal
from longthread.records.base import MAX_ID_CHARS, parse
from longthread.records.context import Filters, Passage, ToolCall

_MOST_NAMED = 5

Answer: TypeAlias = dict[str, Any]


@dataclass(frozen=True)
class Caller:
    """What a call reaches. The model has no say in any of it."""

    memory: Methods[Blocking]
    user: str
    project: str | None
    also_from: list[str]
    now: datetime | None

    def time(self, moment: datetime | None) -> str | None:
        zone = self.now.tzinfo if self.now else UTC
        return moment.astimezone(zone).isoformat(timespec="seconds").replace("+00:00", "Z") if moment else None

    def period(self, since: str | None, until: str | None) -> dict[str, Any]:
        """A day or a time without an offset is in the zone of `now`, as the dates that the model is shown are."""
        given = {name: text for name, text in {"since": since, "until": until}.items() if text}
        moments = parse(Filters, given).model_dump(include=set(given))
        for name, text in given.items() if self.now else ():
            with suppress(ValueError):
                if datetime.fromisoformat(text).tzinfo is None:
                    moments[name] = moments[name].replace(tzinfo=self.now and self.now.tzinfo)
        return moments

    def passage(self, found: Passage) -> Answer:
        shown = {"text", "speaker", "session_id", "message_id", "project", "metadata", "later"}
        return {"created_at": self.time(found.created_at), **found.model_dump(include=shown, exclude_defaults=True)}


@dataclass(frozen=True)
class Tool:
    run: Callable[..., Answer]
    """It is given the caller, and then the model's arguments."""
    access: Access
    by_project: bool
    """It reads or writes one project's things, rather than what an id names."""
    erases: bool
    """Earlier values of a memory and versions of the state are kept, so most writes destroy nothing."""

    @cached_property
    def arguments(self) -> type[BaseModel]:
        own = list(inspect.signature(self.run).parameters.values())[1:]
        fields: Any = {it.name: (it.annotation, ... if it.default is it.empty else it.default) for it in own}
        return create_model(self.run.__name__, __config__={"coerce_numbers_to_str": True}, **fields)

    def definition(self) -> Answer:
        schema = self.arguments.model_json_schema()
        properties = {name: _plain(each) for name, each in schema["properties"].items()}
        parameters = {"type": "object", "properties": properties, "required": schema.get("required", [])}
        description = " ".join(str(self.run.__doc__).split())
        return {"name": self.run.__name__, "description": description, "parameters": parameters}

    def read(self, call: ToolCall) -> Answer:
        """An argument that is null, or optional and empty, counts as absent. An object may come as JSON text."""
        sent, known = _decoded(call.arguments or {}), self.arguments.model_fields
        if not isinstance(sent, dict):
            raise refusal("arguments", "must be a JSON object")
        if unknown := [name[:MAX_ID_CHARS] for name in sent if name not in known][:_MOST_NAMED]:
            cause = f"{call.name} has no such argument, so nothing was done. It takes {', '.join(known) or 'none'}."
            raise InvalidInputError(f"{', '.join(unknown)}: {cause}")
        texts = {name for name in sent if known[name].annotation in (str, str | None)}
        given = {k: each for k, each in sent.items() if each is not None and (each != "" or known[k].is_required())}
        return dict(parse(self.arguments, {k: each if k in texts else _decoded(each) for k, each in given.items()}))


def _decoded(value: Any) -> Any:
    with suppress(ValueError, TypeError, RecursionError):
        return json.loads(value)
    return value


def _plain(schema: Answer) -> Answer:
    """Leave out titles, empty defaults and the choice of null, which cost tokens and which some providers refuse."""
    schema = schema.get("anyOf", [{}])[0] | schema
    return {key: each for key, each in schema.items() if key not in ("title", "anyOf") and each not in (None, "")}
