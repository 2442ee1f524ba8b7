"""The inspector: a page at /ui, and the routes that it needs beyond the rest of the API."""

from fastapi import APIRouter

from longthread.server.inspector import imports, page, reading

router = APIRouter()
for _routes in (page, reading, imports):
    router.include_router(_routes.router)
