"""Prometheus metrics, read from memory at each scrape so that calls pay next to nothing for them."""

from bisect import bisect_left
from collections import Counter
from collections.abc import Iterable, Iterator
from itertools import accumulate

from prometheus_client import CollectorRegistry, ProcessCollector
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, HistogramMetricFamily, Metric
from prometheus_client.registry import Collector

from provider.fleet.fleet import Fleet
from provider.kube.store import View
from provider.model.errors import UnavailableError
from provider.rpc.tls import Certificates
from provider.scaling.finisher import find_work
from provider.scaling.journal import Journal
from provider.sync.cache import FleetCache

_PREFIX = "capi_provider_"
_BUCKETS = (0.0001, 0.001, 0.01, 0.05, 0.25, 1.0, 2.5, 5.0)
Rows = Iterable[tuple[Iterable[str], float]]


class CallStats:
    """Takes no lock: CPython does not switch threads within these increments."""

    def __init__(self) -> None:
        self.buckets = [0] * (len(_BUCKETS) + 1)
        self.seconds = 0.0
        self.errors: Counter[str] = Counter()

    def observe(self, seconds: float) -> None:
        self.buckets[bisect_left(_BUCKETS, seconds)] += 1
        self.seconds += seconds


class Metrics(Collector):
    def __init__(self, cache: FleetCache, journal: Journal, certificates: Certificates | None) -> None:
        self.calls: dict[str, CallStats] = {}
        self._cache = cache
        self._journal = journal
        self._certificates = certificates
        self.registry = CollectorRegistry()
        self.registry.register(self)
        ProcessCollector(registry=self.registry)

    def collect(self) -> Iterator[Metric]:
        yield from self._calls()
        yield from self._groups()
        operations, launches = self._journal.counts()
        yield _counter("scale_operations", "Scaling requests", "group operation result", operations.items())
        yield _counter("failed_launches", "Machines whose launch failed", "group code", launches.items())
        cache = self._cache
        yield _gauge("ready", "1 while the server's copy of the objects is current", "", [((), not cache.problem())])
        watches = {(w.kind.name, w.scope): w.age for w in list(cache.watches) if w.listed or w.problem}
        yield _gauge(
            "watch_age_seconds",
            "Time since a kind was last known to be current",
            "kind scope",
            watches.items(),
        )
        ages = cache.lookups.ages().items()
        yield _gauge("cloud_data_age_seconds", "Age of the oldest answer from the cloud", "region data", ages)
        expiries = self._certificates.expiries() if self._certificates else {}
        rows = [((name,), at) for name, at in expiries.items()]
        yield _gauge("certificate_expiry_timestamp_seconds", "When a certificate in use expires", "certificate", rows)

    def _calls(self) -> Iterator[Metric]:
        calls = self.calls.items()
        yield _counter("rpc_requests", "Calls answered", "rpc", [((rpc,), sum(s.buckets)) for rpc, s in calls])
        errors = [((rpc, code), count) for rpc, stats in calls for code, count in list(stats.errors.items())]
        yield _counter("rpc_errors", "Calls answered with an error", "rpc code", errors)
        latency = HistogramMetricFamily(f"{_PREFIX}rpc_duration_seconds", "Time spent on a call", labels=["rpc"])
        for rpc, stats in calls:
            buckets = zip([*map(str, _BUCKETS), "+Inf"], accumulate(stats.buckets), strict=True)
            latency.add_metric([rpc], list(buckets), stats.seconds)
        yield latency

    def _groups(self) -> Iterator[Metric]:
        try:
            fleet = self._cache.latest()
        except UnavailableError:
            fleet = Fleet()
        groups = fleet.groups.values()
        yield _gauge("group_target_size", "Target size", "group", [((g.id,), g.target) for g in groups])
        yield _gauge("group_min_size", "Min as reported", "group", [((g.id,), g.min_size) for g in groups])
        yield _gauge("group_max_size", "Max as reported", "group", [((g.id,), g.max_size) for g in groups])
        late = [((g.id,), len(g.late)) for g in groups]
        yield _gauge("group_machines_not_joining", "Machines that have an instance, and are late", "group", late)
        with self._cache.store.lock:  # the Fleet lacks a group that was left out during a removal
            work = find_work(View(self._cache.store), self._cache.settings)
        held = {(g.id,): 0 for g in groups} | {(str(key),): len(each.machine_names) for key, each in work.items()}
        yield _gauge("group_removals", "Removals that are not finished", "group", held.items())
        findings = Counter((group.id, f.code, f.severity) for group in groups for f in group.findings)
        findings.update((key, f.code, f.severity) for key, left in fleet.left_out.items() if (f := left.finding))
        findings.update((key, f.code, f.severity) for key, f in self._journal.moves.findings.items())
        yield _gauge("group_findings", "Findings, also of groups left out", "group code severity", findings.items())
        yield from _refusals(fleet)
        yield from _descriptions(fleet)
        moves, savings = self._journal.moves.counts()
        under_way = Counter((each.move.source, each.move.cause) for each in fleet.moves if each.is_under_way)
        yield _counter("moves", "Moves, by the old group", "group cause result", moves.items())
        yield _gauge("moves_under_way", "Moves that are under way, by the old group", "group cause", under_way.items())
        yield _counter("move_hourly_saving_dollars", "What finished moves save in an hour", "group", savings.items())


def _descriptions(fleet: Fleet) -> Iterator[Metric]:
    """What a dashboard sums the groups by, and what it shows beside their sizes."""
    groups = fleet.groups.values()
    offerings = ((g.id, g.state.launches.offering) for g in groups)
    rows = [((key, each.zone, each.type, each.market), 1) for key, each in offerings]
    yield _gauge("group_info", "What the group launches. An unknown part is empty", "group zone type market", rows)
    yield _gauge("group_own_max_size", "Max before any cap", "group", [((g.id,), g.own_max) for g in groups])
    joining = [((g.id,), g.joining) for g in groups]
    yield _gauge("group_machines_joining", "Machines that await their Node, and are not late", "group", joining)
    # A shared limit lowers the max of most members at most times, so it counts only once it stops the group.
    caps = {(g.id, c.cause): c.max for g in groups for c in g.caps[::-1] if not c.is_shared_limit or c.max <= g.target}
    yield _gauge("group_cap", "The max that a cap allows, while it holds", "group cause", caps.items())
    prices = [((g.id, g.price_kind), g.hourly) for g in groups if g.hourly is not None]
    yield _gauge("group_node_hourly_dollars", "The price of one node, where it is known", "group source", prices)


def _refusals(fleet: Fleet) -> Iterator[Metric]:
    groups = fleet.groups.values()
    last = [(group.id, group.last_failure.refusal) for group in groups if group.last_failure]
    yield _gauge(
        "group_last_failure_timestamp_seconds",
        "When the group last failed to get a node",
        "group code class type zone market",
        [((key, r.code, r.failure_class, r.type, r.zone, r.market), r.time) for key, r in last],
    )
    ends = [((group.id, cap.cause), cap.until) for group in groups for cap in group.caps if cap.until]
    yield _gauge("group_capped_until_timestamp_seconds", "When a cap ends at the latest", "group cause", ends)
    sets, labels = fleet.sets.values(), "cluster_namespace cluster_name set"
    yield _gauge("set_target_size", "The target sizes of a set's groups", labels, [(s.id, s.size) for s in sets])
    yield _gauge("set_max_size", "The shared-max that holds", labels, [(s.id, s.max) for s in sets])


def _gauge(name: str, text: str, labels: str, rows: Rows) -> Metric:
    return _filled(GaugeMetricFamily(_PREFIX + name, text, labels=labels.split()), rows)


def _counter(name: str, text: str, labels: str, rows: Rows) -> Metric:
    return _filled(CounterMetricFamily(_PREFIX + name, text, labels=labels.split()), rows)


def _filled(family: GaugeMetricFamily | CounterMetricFamily, rows: Rows) -> Metric:
    for values, number in rows:
        family.add_metric([str(value) for value in values], number)
    return family
