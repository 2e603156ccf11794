"""moto's EC2 server on loopback."""

import logging
import os
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from unittest import mock

import boto3
from botocore.loaders import create_loader
from moto.server import ThreadedMotoServer

from tests.support.builders import REGION

# Each session would read EC2's API description again, which takes half a second.
_shared_loader = cache(create_loader)


def dummy_environment(url: str) -> dict[str, str]:
    return {"AWS_ENDPOINT_URL": url, "AWS_ACCESS_KEY_ID": "dummy", "AWS_SECRET_ACCESS_KEY": "dummy"}


class Ec2:
    def __init__(self, environment: dict[str, str]) -> None:
        self.environment = environment
        self.client = boto3.Session().client("ec2", REGION)

    def vpc(self) -> str:
        return self.client.create_vpc(CidrBlock="10.0.0.0/16")["Vpc"]["VpcId"]

    def subnet(self, vpc: str, zone: str, cidr: str, tags: dict[str, str] | None = None) -> str:
        subnet = self.client.create_subnet(VpcId=vpc, AvailabilityZone=zone, CidrBlock=cidr)["Subnet"]["SubnetId"]
        if tags:
            self.client.create_tags(Resources=[subnet], Tags=[{"Key": k, "Value": v} for k, v in tags.items()])
        return subnet


@contextmanager
def moto_ec2() -> Iterator[Ec2]:
    """While it lasts, this process's environment points at it too."""
    logging.getLogger("werkzeug").setLevel(logging.CRITICAL)  # moto has no Pricing API, and says so at length
    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    environment = dummy_environment(f"http://127.0.0.1:{server.get_host_and_port()[1]}")
    try:
        with mock.patch.dict(os.environ, environment), mock.patch("botocore.session.create_loader", _shared_loader):
            yield Ec2(environment)
    finally:
        server.stop()
