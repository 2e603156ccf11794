"""examples/pool, rendered and applied to Cluster API's real controllers and webhooks."""

import sys

import pytest
import yaml

from provider.sandbox import crds
from provider.sandbox.api import ApiError, kind_of
from provider.sandbox.control_plane import ControlPlane
from tests.support import programs, real_capi
from tests.support.commands import run, run_on
from tests.support.rendering import SPREAD, annotations, example, inner, spread_of
from tests.support.waiting import eventually
from tests.support.world import World

pytestmark = pytest.mark.api_server


@pytest.fixture(scope="module")
def plane():
    programs.supplied("CAPI_MANAGER_BIN")
    with ControlPlane() as plane:
        real_capi.install(plane.api, programs.supplied("CAPI_CRDS"))
        crds.install_kind(plane.api, "AWSClusterTemplate", crds.INFRASTRUCTURE, "v1beta2")
        crds.install_kind(plane.api, "KubeadmControlPlaneTemplate", crds.CONTROL_PLANE, "v1beta2")
        yield plane


@pytest.fixture
def controllers(world: World, monkeypatch):
    monkeypatch.setattr(real_capi, "_ADMITTED", (*real_capi._ADMITTED, "cluster", "machinehealthcheck"))
    loop = real_capi.RealControllers(programs.supplied("CAPI_MANAGER_BIN"), world)
    loop.process._command.append("--feature-gates=ClusterTopology=true,MachineSetPreflightChecks=false")
    yield loop.running(world)
    for each in (*world.all("Cluster"), *world.all("Machine")):  # shown only for a test that failed
        conditions = each.get("status", {}).get("conditions", ())
        sys.stderr.write(f"{each['metadata']['name']}: {[c['message'] for c in conditions if c.get('message')]}\n")


def entries(objects):
    return objects[0]["spec"]["topology"]["workers"]["machineDeployments"]


def source(name, *edits, **keys):
    """With two types, to spare the controllers. With no keys, the group is not spread yet."""
    objects = example(name, *edits)
    notes = annotations(objects[0] if name == "plain" else entries(objects)[0])
    written = yaml.safe_load(notes.pop(SPREAD))
    notes |= spread_of(written | {"types": written["types"][:2]} | keys) if keys else {}
    return objects


@pytest.mark.parametrize("name", ["plain", "class"])
def test_a_new_image_rolls_the_members_and_nothing_else(name, world, controllers):
    api = world.api

    def apply(objects):
        for each in sorted(run_on(objects, "render").documents, key=lambda each: each["kind"] == "Cluster"):
            each["metadata"]["namespace"] = world.namespace
            eventually(lambda each=each: api.apply(each), f"{each['kind']} is admitted", ignoring=(ApiError,))

    def images(count):
        """By Machine, its group's entry or name and its image, once that many Machines run."""
        for plane in world.all("KubeadmControlPlane"):
            running = {"version": plane["spec"]["version"], "initialization": {"controlPlaneInitialized": True}}
            api.patch_status(plane, running)
        if all("controlPlaneRef" in each["spec"] or "topology" not in each["spec"] for each in world.all("Cluster")):
            controllers.step()
        machines = world.all("Machine")
        if len(machines) != count or any(each.get("status", {}).get("phase") != "Running" for each in machines):
            return None
        found = {}
        for each in machines:
            labels, reference = each["metadata"]["labels"], each["spec"]["infrastructureRef"]
            group = labels.get(f"topology.{crds.GROUP}/deployment-name") or labels[f"{crds.GROUP}/deployment-name"]
            found[each["metadata"]["name"]] = (
                group,
                world.get(kind_of(reference), reference["name"])["spec"]["ami"]["id"],
            )
        return found

    def checked():
        return sum(each.get("status", {}).get("expectedMachines", 0) for each in world.all("MachineHealthCheck"))

    def wait(condition, what):
        return eventually(condition, what, timeout=90, ignoring=(ApiError,))

    old, new = "ami-0aaaaaaaaaaaaaaaa", "ami-0bbbbbbbbbbbbbbbb"
    fallbacks = [f"workers-us-east-1{zone}-on-demand" for zone in "ab"]
    apply(source(name))
    before = wait(lambda: images(2), "the original has its Machines")

    apply(source(name, keepOriginal=True))
    spread = wait(lambda: images(4), "the on-demand members have the min")
    assert spread.items() >= before.items()
    assert sorted(spread.values()) == [(group, old) for group in ("workers", "workers", *fallbacks)]
    assert (len(world.all("MachineDeployment")), controllers.victims) == (7, [])
    findings = run("check", "-o", "json", "--kubeconfig", world.plane.kubeconfig(), "-n", world.namespace)
    assert "spread-not-rendered" not in findings.out
    wait(lambda: images(4) and checked() == 4, "a health check covers every Machine")

    templates = {each["metadata"]["name"]: inner(each) for each in world.all("AWSMachineTemplate")}
    # The original stays as it is, and stands for a group that the edit must not touch. Nothing prunes here.
    edited = source(name, "image", keepOriginal=False)
    if name == "class":
        edited = run_on(edited, "render").documents
        entries(edited).insert(0, entries(run_on(source(name, keepOriginal=True), "render").documents)[0])
        del annotations(entries(edited)[0])[SPREAD]
    apply(edited)
    wait(lambda: {(group, new) for group in fallbacks} <= {*(images(4) or {}).values()}, "the members have rolled")
    assert images(4).items() >= before.items()
    assert sorted(controllers.victims) == sorted(spread.keys() - before.keys())
    now = {each["metadata"]["name"]: inner(each) for each in world.all("AWSMachineTemplate")}
    assert all(now[key] == templates[key] for key in now.keys() & templates.keys())
