"""Publishes the metrics over HTTP or in a file, each marked with the role of its process."""

from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from prometheus_client import (
    REGISTRY,
    CollectorRegistry,
    Metric,
    disable_created_metrics,
    start_http_server,
    write_to_textfile,
)
from prometheus_client.core import GaugeMetricFamily
from prometheus_client.parser import text_string_to_metric_families
from prometheus_client.registry import Collector
from redis import RedisError

from battleship.service.common.background import run_periodically
from battleship.service.common.errors import StartupError
from battleship.service.common.settings import Role, ServerSettings
from battleship.service.store import Store

_WRITE_INTERVAL_SECONDS = 1


@contextmanager
def export_metrics(
    settings: ServerSettings, store: Store, matcher_file: Path | None = None
) -> Iterator[None]:
    """Export this process's metrics, and those that a child matcher writes to `matcher_file`."""
    disable_created_metrics()  # type: ignore[no-untyped-call]
    registry = CollectorRegistry()
    registry.register(_CombinedCollector(settings.role, store, matcher_file))

    def write_metrics() -> None:
        write_to_textfile(str(settings.metrics_file), registry)

    with ExitStack() as stack:
        try:
            if settings.metrics_file:
                write_metrics()
                stack.enter_context(run_periodically(write_metrics, _WRITE_INTERVAL_SECONDS))
            if port := settings.metrics_port:
                server, _ = start_http_server(port, settings.metrics_host, registry)
                stack.callback(server.shutdown)
        except OSError as error:
            raise StartupError(f"Cannot publish the metrics: {error}") from error
        yield


class _CombinedCollector(Collector):
    def __init__(self, role: Role, store: Store, matcher_file: Path | None) -> None:
        self._role = Role.MATCHER if role is Role.MATCHER else Role.SELECTION
        self._store = store
        self._matcher_file = matcher_file

    def collect(self) -> Iterable[Metric]:
        families = {family.name: self._add_role_label(family) for family in REGISTRY.collect()}
        for family in self._read_matcher_metrics():
            if families.setdefault(family.name, family) is not family:
                families[family.name].samples.extend(family.samples)
        # Selection reports on the queue, so that it is still seen when every matcher is down.
        shared = _collect_store_metrics(self._store) if self._role is Role.SELECTION else []
        return [*families.values(), *shared]

    def _add_role_label(self, family: Metric) -> Metric:
        labeled = Metric(family.name, family.documentation, family.type)
        for sample in family.samples:
            labeled.add_sample(sample.name, sample.labels | {"role": self._role}, sample.value)
        return labeled

    def _read_matcher_metrics(self) -> Iterable[Metric]:
        text = self._matcher_file.read_text("utf-8") if self._matcher_file else ""
        return text_string_to_metric_families(text)


def _collect_store_metrics(store: Store) -> Iterable[Metric]:
    def build_redis_gauge(value: bool) -> Metric:
        return GaugeMetricFamily("battleship_redis_up", "Whether Redis answers", value)

    due = GaugeMetricFamily("battleship_jobs_due", "Jobs queued or running", labels=["lane"])
    alive = GaugeMetricFamily("battleship_matchers", "Matchers with a heartbeat", labels=["lane"])
    try:
        for jobs in (store.jobs, store.transformer_jobs):
            for family, count in zip((due, alive), jobs.count_jobs_and_workers(), strict=True):
                family.add_metric([jobs.queue_name], count)
    except RedisError:
        return [build_redis_gauge(False)]
    return [build_redis_gauge(True), due, alive]
