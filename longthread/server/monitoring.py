"""What an operator watches: metrics, the health routes, and a log line for each request. None of them names a user."""

import asyncio
import logging
import os
import re
import secrets
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import get_args

import prometheus_client as prometheus
from fastapi import APIRouter, Request, Response
from prometheus_client import Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.multiprocess import MultiProcessCollector, mark_process_dead
from starlette.datastructures import Headers
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from longthread.core import Core
from longthread.errors import ConfigurationError
from longthread.jobs.queue import Kind
from longthread.server.grants import GRANT
from longthread.server.health import Health, Readiness
from longthread.server.logs import request_id
from longthread.server.replies import Json, RefusalError, error_reply

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.02, 0.03, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60)
_STATES = ("ready", "running", "stalled", "failed")
_CALLERS_ID = re.compile("[A-Za-z0-9._-]{1,64}")
_METHODS = frozenset({"GET", "HEAD", "POST", "PUT", "PATCH", "DELETE", "OPTIONS"})
_POLLED = frozenset({"/healthz", "/readyz", "/metrics"})
_DEFAULT_HEADERS = (
    (b"cache-control", b"no-store"),
    (b"x-content-type-options", b"nosniff"),
    (b"x-frame-options", b"DENY"),
)
_HUNG_UP = 499

log = logging.getLogger("longthread.requests")
router = APIRouter(tags=["operations"])


class Metrics:
    """Measures what this process did, or all that count in the folder `shared`, and the state of the stores."""

    def __init__(self, core: Core, shared: Path | None = None) -> None:
        self.health = Health(core)
        self.registry = prometheus.CollectorRegistry()
        self._own = None if shared else self.registry
        self.in_flight = Gauge(
            "longthread_requests_in_flight", "Requests being served.", registry=self._own, multiprocess_mode="livesum"
        )
        self.requests = self._counter("requests", "Requests answered.", "method", "route", "status")
        self.request_seconds = self._histogram("request", "Time to answer a request.", "method", "route")
        self._stage_seconds = self._histogram("stage", "Time in a stage of the read path.", "stage")
        self._job_runs = self._counter("job_runs", "Background jobs that ended.", "kind", "outcome")
        self._job_seconds = self._histogram("job", "Time in a stage of the write path.", "kind")
        self.registry.register(_AllProcesses(shared) if shared else ProcessCollector(registry=None))
        self.registry.register(self)
        core.stage_observers.append(self._stages)
        core.worker.job_observers.append(self._job)

    def listen(self, host: str, port: int) -> None:
        """Serve the metrics alone, with no key, from a process that has no API."""
        try:
            prometheus.start_http_server(port, host, self.registry)
        except (OSError, OverflowError) as error:
            cause = getattr(error, "strerror", None) or error
            raise ConfigurationError(f"Cannot serve metrics on {host}:{port}: {cause}. Choose another port.") from None

    def collect(self) -> Iterator[GaugeMetricFamily]:
        readiness, queue = self.health.check()
        up = GaugeMetricFamily("longthread_store_up", "Whether a store answers.", labels=["store"])
        up.add_metric(["database"], readiness.database != "down")
        up.add_metric(["index"], readiness.index != "down")
        yield up
        if queue is not None:
            jobs = GaugeMetricFamily("longthread_jobs", "Jobs in the queue.", labels=["kind", "state"])
            for kind in get_args(Kind):
                for state in _STATES:
                    jobs.add_metric([kind, state], queue.jobs[kind, state])
            yield jobs
            yield GaugeMetricFamily(
                "longthread_backlog_wait_seconds", "The longest wait of a live write's job.", queue.live_wait_seconds
            )
            yield GaugeMetricFamily(
                "longthread_deletions_pending", "Deletions whose vectors are still in the index.", queue.unswept
            )

    def _stages(self, milliseconds: Mapping[str, float]) -> None:
        for stage, spent in milliseconds.items():
            self._stage_seconds.labels(stage).observe(spent / 1000)

    def _job(self, kind: str, outcome: str, seconds: float) -> None:
        self._job_runs.labels(kind, outcome).inc()
        self._job_seconds.labels(kind).observe(seconds)

    def _counter(self, name: str, meaning: str, *labels: str) -> Counter:
        return Counter(f"longthread_{name}", meaning, labels, registry=self._own)

    def _histogram(self, name: str, meaning: str, *labels: str) -> Histogram:
        return Histogram(f"longthread_{name}_seconds", meaning, labels, buckets=_SECONDS, registry=self._own)


class _AllProcesses:
    """Collects the sums of what the processes counted, and the memory and processor time of each."""

    def __init__(self, shared: Path) -> None:
        self._shared = shared
        self._sums = MultiProcessCollector(None, str(shared))  # type: ignore[no-untyped-call]

    def collect(self) -> Iterator[Metric]:
        families: dict[str, Metric] = {}
        for file in sorted(self._shared.glob("gauge_livesum_*.db")):
            pid = file.stem.rpartition("_")[2]
            try:
                os.kill(int(pid), 0)
            except OSError:  # what it counted stays, but its requests are no longer in flight
                with suppress(FileNotFoundError):
                    mark_process_dead(pid, str(self._shared))  # type: ignore[no-untyped-call]
            for own in ProcessCollector(pid=partial(str, pid), registry=None).collect():
                family = families.setdefault(own.name, Metric(own.name, own.documentation, own.type))
                name = "main" if int(pid) == os.getppid() else pid
                family.samples += [sample._replace(labels={"process": name}) for sample in own.samples]
        yield from families.values()
        yield from self._sums.collect()  # type: ignore[no-untyped-call]


class Observe:
    """Gives each request an id, a log line and a place in the metrics, and each answer its standard headers."""

    def __init__(self, app: ASGIApp, metrics: Metrics) -> None:
        self._app = app
        self._metrics = metrics

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self._app(scope, receive, send)
            return
        started, status = time.perf_counter(), _HUNG_UP
        asked = Headers(scope=scope)
        has_body = "transfer-encoding" in asked or asked.get("content-length", "0") != "0"
        given = asked.get("x-request-id", "")
        own_id = given if _CALLERS_ID.fullmatch(given) else secrets.token_hex(8)
        request_id.set(own_id)  # not reset: the server logs an uncaught error later, in this request's task

        async def sending(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                headers = [header for header in message.get("headers", ()) if header[0] != b"x-request-id"]
                headers += [header for header in _DEFAULT_HEADERS if header[0] not in dict(headers)]
                if scope["method"] == "GET" and has_body:
                    headers.append((b"connection", b"close"))  # or the server would have to read the body, in vain
                message = {**message, "headers": [*headers, (b"x-request-id", own_id.encode())]}
            await send(message)

        try:
            with self._metrics.in_flight.track_inprogress():
                await self._app(scope, receive, sending)
        except Exception:
            if status == _HUNG_UP:
                cause = f"Longthread has a bug. Its log has the place, under request id {own_id}."
                reply = error_reply(scope, RefusalError(500, None, cause, {"Connection": "close"}))
                await reply(scope, receive, sending)
            raise
        finally:
            self._record(scope, status, time.perf_counter() - started)

    def _record(self, scope: Scope, status: int, seconds: float) -> None:
        """Record the route's template, never its path: ids and memory keys are the users' text, and without number."""
        route = getattr(scope.get("route"), "path", "none")
        method = scope["method"] if scope["method"] in _METHODS else "other"
        self._metrics.requests.labels(method, route, status).inc()
        self._metrics.request_seconds.labels(method, route).observe(seconds)
        level = logging.WARNING if status >= 500 else logging.DEBUG if route in _POLLED else logging.INFO
        fields = {"method": method, "route": route, "status": status, "ms": round(seconds * 1000, 1)}
        if grant := scope.get(GRANT):
            fields |= {"tenant": grant.tenant, "key_id": grant.key_id}
        log.log(level, "request", extra={"fields": fields})


@router.get("/healthz")
async def health() -> dict[str, str]:
    """The process serves requests. It says nothing of the stores."""
    return {"status": "ok"}


@router.get("/readyz", response_model=Readiness, responses={503: {"model": Readiness, "description": "Not ready."}})
async def readiness(request: Request, strict: bool = False) -> Json:
    """The status is 503 when the database is down, and with `strict` also when the server is degraded."""
    found, _ = await asyncio.to_thread(request.app.state.metrics.health.check)
    return Json(found, 200 if found.status == "ready" or (found.status == "degraded" and not strict) else 503)


@router.get("/metrics", response_class=Response, responses={200: {"content": {"text/plain": {}}}})
async def metrics(request: Request) -> Response:
    """The format is Prometheus's. It needs a key of the default tenant that is not narrowed to a user."""
    text = await asyncio.to_thread(prometheus.generate_latest, request.app.state.metrics.registry)
    return Response(text, media_type=prometheus.CONTENT_TYPE_PLAIN_0_0_4)
