"""Renders manifests in process, and finds things in the result."""

import json

import yaml

from provider.fleet.settings import Settings
from provider.kube.manifests import FileObject, Manifests
from provider.sources.snapshot import render_files
from tests.support.commands import EXAMPLES

SPREAD = "capi-provider.cluster.x-k8s.io/spread"
QUARTER = {
    "upgrade": ("version: v1.33.6", "version: v1.34.3"),
    "image": ("ami-0aaaaaaaaaaaaaaaa", "ami-0bbbbbbbbbbbbbbbb"),
    "label": ("team=web", "team=web,example.com/tier=front"),
    "zone": ("us-east-1b]", "us-east-1b, us-east-1c]"),
    "retire": ("keepOriginal:", "retire: {types: [m5.xlarge]}\nkeepOriginal:"),
}
"""The edits of examples/pool/README.md."""


def example(name, *edits):
    text = (EXAMPLES / "pool" / f"{name}.yaml").read_text()
    for old, new in map(QUARTER.get, edits):
        (line,) = (line for line in text.splitlines() if old in line)
        text = text.replace(old, new.replace("\n", "\n" + line.partition(old)[0]))
    return list(yaml.load_all(text, yaml.CSafeLoader))


def spread_of(keys):
    return {SPREAD: yaml.safe_dump(keys)}


def rendered(objects):
    files = Manifests((), "default").with_objects(map(FileObject.generated, objects))
    files, problems, _ = render_files(files, Settings(), dumps=True)
    assert problems == []
    return [json.loads(bytes(each.document.json)) for each in files.objects]


def groups(documents):
    return {
        each["metadata"]["name"]: each for each in documents if each["kind"] in ("MachineDeployment", "MachinePool")
    }


def named(documents, reference):
    (found,) = (d for d in documents if (d["kind"], d["metadata"]["name"]) == (reference["kind"], reference["name"]))
    return found


def annotations(manifest):
    return manifest["metadata"]["annotations"]


def inner(manifest):
    return manifest["spec"]["template"]["spec"]
