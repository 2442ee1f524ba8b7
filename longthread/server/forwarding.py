"""Makes a route of one of the library's methods, so that HTTP and Python cannot come to differ."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from fastapi import APIRouter
from pydantic import BaseModel

from longthread.facade.core import Core
from longthread.records.base import Page
from longthread.server.paths import PathId
from longthread.server.replies import Json, TenantCore


@dataclass(frozen=True)
class Forwarder:
    router: APIRouter
    tag: str
    owner: Callable[[Core], object]
    """The class whose methods are called."""

    def __call__(
        self,
        route: str,
        name: str,
        method: Callable[..., object],
        *,
        body: Any = None,
        answer: type[BaseModel] | None = None,
    ) -> None:
        """The method's arguments come from the path, and the rest from `body`'s fields, or else from the query.

        `answer` is a record to put the result into. The route is described by the method's first paragraph.
        """
        verb, path = route.split()
        signature = inspect.signature(method)
        own = [each.replace(kind=each.KEYWORD_ONLY) for each in signature.parameters.values()][1:]
        from_path = [
            each.replace(annotation=PathId) if each.annotation is str else each
            for each in own
            if f"{{{each.name}}}" in path
        ]
        rest = [_parameter("body", body)] if body else [each for each in own if f"{{{each.name}}}" not in path]

        def endpoint(core: Core, body: Any = None, **arguments: Any) -> Json:
            arguments |= {field: getattr(body, field) for field in body.model_fields_set} if body else {}
            result = method(self.owner(core), **arguments)
            values = (result.items, result.next_cursor) if isinstance(result, Page) else (result,)
            return Json(answer(**dict(zip(answer.model_fields, values, strict=False))) if answer else result)

        vars(endpoint)["__signature__"] = inspect.Signature([_parameter("core", TenantCore), *from_path, *rest])
        about, model = (inspect.getdoc(method) or "").partition("\n\n")[0], answer or signature.return_annotation
        self.router.add_api_route(
            path, endpoint, methods=[verb], name=name, description=about, tags=[self.tag], response_model=model
        )


def _parameter(name: str, annotation: object) -> inspect.Parameter:
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, annotation=annotation)
