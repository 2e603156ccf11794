"""What a server does not use, it does not load: imports are most of its memory."""

import re

import pytest

from provider.sync import aws
from tests.support.waiting import eventually


def test_a_server_without_tls_or_aws_credentials_loads_no_heavy_package(world, serve):
    world.create(world.build.aws())
    server = serve(env={"PYTHONPROFILEIMPORTTIME": "1"})
    eventually(lambda: "no AWS credentials found" in server.process.output())
    imported = set(re.findall(r"^import time:.*\| +([\w.]+)$", server.process.output(), re.MULTILINE))

    assert "grpc" in imported
    assert not imported & {"provider.fit", "provider.drain", "provider.replace", "provider.fleet.moves"}
    assert not imported & {"botocore", "cryptography", "kubernetes", "rich.console", "provider.topology"}


@pytest.mark.parametrize(
    ("variable", "value"),
    [
        ("AWS_EC2_METADATA_DISABLED", "false"),
        ("AWS_ACCESS_KEY_ID", "key"),
        ("AWS_WEB_IDENTITY_TOKEN_FILE", "token"),
        ("AWS_CONTAINER_CREDENTIALS_FULL_URI", "uri"),
        ("AWS_CONFIG_FILE", __file__),
        ("AWS_SHARED_CREDENTIALS_FILE", __file__),
    ],
)
def test_any_source_of_aws_credentials_is_left_to_boto3(monkeypatch, variable, value):
    assert not aws._may_have_credentials()
    monkeypatch.setenv(variable, value)
    assert aws._may_have_credentials()
