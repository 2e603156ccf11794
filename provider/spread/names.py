"""The names that `render` gives. They are a released format: another name would replace every node of a member."""

import re

from provider.capi.resources import digest
from provider.kube.manifests import Manifest
from provider.spread.annotation import Member
from provider.spread.pool_plan import Offer

_LABEL_LENGTH = 63  # a group's name is also a label's value
_SHORTEST = 24
_HASH_LENGTH = 10


def member_name(group: str, member: Member, cluster: str = "") -> str:
    """GROUP-TYPE-ZONE-MARKET. Where that is too long, a hash stands for what is cut, and the market stays last.

    `cluster` is for a topology entry. Cluster API names its group CLUSTER-ENTRY-xxxxx and cuts that to 63 characters,
    which would lose the market that the priority expander looks for.
    """
    offer = member.offer
    parts = [group, "" if member.fallback else offer.instance_type, offer.zone]
    limit = max(_LABEL_LENGTH - len(f"{cluster}--xxxxx"), _SHORTEST) if cluster else _LABEL_LENGTH
    name = _joined(*parts, offer.market)
    return name if len(name) <= limit else _ending_in(name, f"{digest(parts)[:6]}-{offer.market}", limit)


def template_name(group: str, template: Manifest, offer: Offer | None = None) -> str:
    """Only the spec is hashed, so a change of the template's own metadata or apiVersion replaces no Machine."""
    stem = _joined(group, offer.instance_type, offer.market) if offer else _joined(group)
    return _ending_in(stem, digest([group, template["kind"], template["spec"]])[:_HASH_LENGTH], _LABEL_LENGTH)


def _joined(*parts: str) -> str:
    return re.sub(r"[^a-z0-9]+", "-", "-".join(parts).lower()).strip("-")


def _ending_in(stem: str, end: str, limit: int) -> str:
    return f"{stem[: limit - len(end) - 1].rstrip('-')}-{end}"
