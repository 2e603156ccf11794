"""A command's look-ups in AWS, and the notes that say whether they were made and what is unknown without them."""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterator
from typing import Any

from provider.fleet.fleet import Fleet
from provider.fleet.node_group import NodeGroup
from provider.kube.manifests import Manifests
from provider.kube.store import Store
from provider.model.ec2 import PriceQuery, RegionQuery, SpotPriceQuery, SubnetQuery, TypeQuery, ZonesQuery
from provider.model.facts import Fact, Query
from provider.model.findings import Code
from provider.model.labels import ZONE
from provider.sync.aws import Aws, CloudError, NoCredentialsError, batches

_ZONE_ID = "topology.k8s.aws/zone-id"
_OFFLINE = "--offline is set"


class CloudLookups:
    def __init__(self, store: Store, *, offline: bool) -> None:
        self._store = store
        self._aws = None if offline else Aws()
        self._why_not_asked = _OFFLINE if offline else ""
        if offline:  # so that no group is built twice, before and after the answer
            store.default_fact = Fact(problem=_OFFLINE)
        self._asked_regions: set[str] = set()
        self._failures: dict[tuple[type, str], str] = {}

    def answer(self, queries: set[Query[Any]], priced: Collection[NodeGroup]) -> None:
        """Stores a fact for each query. Prices are slow to get, so only those of the `priced` groups are asked for."""
        types = {group.state.launches.offering.type for group in priced}
        unwanted = {q for q in queries if isinstance(q, PriceQuery | SpotPriceQuery) and q.instance_type not in types}
        for batch in batches(q for q in queries - unwanted if isinstance(q, RegionQuery)):
            for query, fact in zip(batch, self._facts(batch), strict=True):
                self._store.set_fact(query, fact)

    def _facts(self, batch: list[RegionQuery[Any]]) -> list[Fact[Any]]:
        """After one price could not be had, the others of that region are not tried, since each would wait as long."""
        call = type(batch[0]), batch[0].region
        given_up = call in self._failures and isinstance(batch[0], PriceQuery | SpotPriceQuery)
        if self._aws and not given_up:
            try:
                facts = [Fact(answer) for answer in self._aws.answer(batch)]
            except NoCredentialsError:
                self._aws, self._why_not_asked = None, "no AWS credentials found"
            except CloudError as failure:
                self._failures[call] = str(failure)
                self._asked_regions.add(batch[0].region)
            else:
                self._asked_regions.add(batch[0].region)
                return facts
        return [Fact(problem=self._failures.get(call, self._why_not_asked))] * len(batch)

    def notes(
        self,
        fleet: Fleet,
        priced: Collection[NodeGroup],
        queries_of: Callable[[NodeGroup], set[Query[Any]]],
        files: Manifests | None,
    ) -> Iterator[str]:
        """On files, the lack of credentials gets a note only if it leaves something unknown."""
        from provider.fit.words import listed

        if files and self._asked_regions:
            regions = listed(sorted(self._asked_regions))
            yield f"AWS credentials are set, so AWS was asked about {regions}; --offline prevents that"
        yield from self._failures.values()
        if not self._why_not_asked:
            return
        gaps = defaultdict(list)
        priced_ids = {group.id for group in priced}
        needs_zone_id = bool(files and any(o.mentions(_ZONE_ID) for o in files.objects if o.kind[1] != "Node"))
        for group in fleet.groups.values():
            asks = set(map(type, queries_of(group)))
            lacking = {
                "size": TypeQuery in asks and group.state.blueprint.launch.hardware.uncatalogued,
                "zone": SubnetQuery in asks and _awaits_zone(group),
                "zone id": ZonesQuery in asks and needs_zone_id and not group.template.label(_ZONE_ID),
                "price": PriceQuery in asks and group.id in priced_ids and group.hourly is None,
            }
            for what in filter(lacking.get, lacking):
                gaps[what].append(group.state.group.id.name)
        if gaps:
            unknown = ", or ".join(f"the {what} of {listed(names)}" for what, names in gaps.items())
            yield f"{self._why_not_asked}, so EC2 is not asked for {unknown}"
        elif not files and self._why_not_asked != _OFFLINE:
            yield str(NoCredentialsError())


def _awaits_zone(group: NodeGroup) -> bool:
    return not group.template.label(ZONE) and any(each.code is Code.ZONE_NOT_KNOWN_YET for each in group.findings)
