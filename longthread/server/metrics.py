"""Prometheus metrics. No label holds a user, a tenant or anything else that grows with use."""

import os
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import get_args

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector, start_http_server
from prometheus_client.core import GaugeMetricFamily, Metric
from prometheus_client.multiprocess import MultiProcessCollector, mark_process_dead

from longthread.admin.health import Health
from longthread.errors import ConfigurationError
from longthread.facade.core import Core
from longthread.jobs.queue import Kind

_SECONDS = (0.001, 0.0025, 0.005, 0.01, 0.02, 0.03, 0.05, 0.1, 0.25, 0.5, 1, 2.5, 10, 60)
_STATES = ("ready", "running", "stalled", "failed")


class Metrics:
    """Measures what this process did, or all that count in the folder `shared`, and the state of the stores."""

    def __init__(self, core: Core, shared: Path | None = None) -> None:
        self.health = Health(core)
        self.registry = CollectorRegistry()
        self._own = None if shared else self.registry
        self.in_flight = Gauge(
            "longthread_requests_in_flight", "Requests being served.", registry=self._own, multiprocess_mode="livesum"
        )
        self._requests = self._counter("requests", "Requests answered.", "method", "route", "status")
        self._request_seconds = self._histogram("request", "Time to answer a request.", "method", "route")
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
            start_http_server(port, host, self.registry)
        except (OSError, OverflowError) as error:
            cause = getattr(error, "strerror", None) or error
            raise ConfigurationError(f"Cannot serve metrics on {host}:{port}: {cause}. Choose another port.") from None

    def request(self, method: str, route: str, status: int, seconds: float) -> None:
        self._requests.labels(method, route, status).inc()
        self._request_seconds.labels(method, route).observe(seconds)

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
