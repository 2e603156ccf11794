"""When a command asks AWS, and what it says about that."""

import pytest

from tests.support.aws import moto_ec2
from tests.support.builders import REGION, Builder
from tests.support.commands import run_on
from tests.support.pods import pod, spec
from tests.support.predictions import aws

BUILD = Builder()
BY_FILTER = {"subnet": {"filters": [{"name": "tag:tier", "values": ["offline-test"]}]}}
IN_ZONE_ID = pod("p", spec(nodeSelector={"topology.k8s.aws/zone-id": "use1-az1"}))


@pytest.mark.parametrize(
    ("objects", "command", "unknown"),
    [
        (aws(BUILD, BY_FILTER), "explain workers", ""),
        (aws(BUILD, {"instanceType": "mac1.metal"}), "groups", ""),
        (aws(BUILD, {"instanceType": "mac1.metal"}), "cost", "the price of workers"),
        (aws(BUILD, BY_FILTER, zone=None), "groups", "the zone of workers"),
        ([*BUILD.aws(), IN_ZONE_ID], "why", "the zone id of workers"),
        (aws(BUILD, {"instanceType": "m99.large"}, template={"status": None}), "groups", "the size of workers"),
    ],
)
def test_on_files_the_lack_of_credentials_is_noted_only_if_something_stays_unknown(objects, command, unknown):
    note = " ".join(run_on(objects, *command.split()).err.split()).partition("note: no AWS credentials found")[2]

    assert note.removeprefix(", so EC2 is not asked for ").partition(" note:")[0] == unknown


def test_with_credentials_a_command_says_that_it_asks_and_offline_stops_it():
    objects = aws(BUILD, BY_FILTER, zone=None)
    with moto_ec2() as ec2:
        ec2.subnet(ec2.vpc(), f"{REGION}b", "10.0.1.0/24", {"tier": "offline-test"})
        asked, offline = (
            run_on(objects, "groups", "-o", "json", *flag, **ec2.environment) for flag in ([], ["--offline"])
        )

    assert (asked.json[0]["zone"], offline.json[0]["zone"]) == (f"{REGION}b", None)
    assert f"AWS was asked about {REGION}; --offline prevents that" in asked.words
    assert offline.err == "note: --offline is set, so EC2 is not asked for the zone of workers\n"
