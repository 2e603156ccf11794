"""A builder with a clock of its own, over objects that a test edits."""

import json

from provider.capi.last_failure import timestamp, write_last_failure
from provider.capi.nodes import NODES
from provider.fleet.builder import FleetBuilder
from provider.fleet.settings import Settings
from provider.kube.store import Store
from provider.sandbox.crds import INFRASTRUCTURE
from tests.support.builders import Builder, manifest, merged, node
from tests.support.pools import LAST_FAILURE, pool

BUILD = Builder()
START = 1_800_000_000
SKEW = 'versions (1.33.0) and (1.34.3) differ ("KubeadmVersionSkew" preflight check failed)'


def scaling_up(why):
    message = f"Scaling up from 0 to 1 replicas is blocked because:\n* {why}"
    return {"conditions": [{"type": "ScalingUp", "status": "True", "reason": "ScalingUp", "message": message}]}


class Scene:
    """Its groups are MachineSets, which own their Machines directly."""

    def __init__(self, offers, shared=None, **settings):
        self.now = START
        self.objects = {}
        self.add(*pool(BUILD, offers, shared, "MachineSet"))
        self._settings, self._store = Settings(**settings), Store()
        self.builder = FleetBuilder(self._store, self._settings, lambda: self.now)

    def add(self, *manifests):
        self.objects |= {(each["kind"], each["metadata"]["name"]): each for each in manifests}

    def edit(self, name, changes, kind="MachineSet"):
        self.add(merged(self.objects[kind, name], changes))

    def annotate(self, name, key, value):
        self.edit(name, {"metadata": {"annotations": {key: value}}})

    def resize(self, name, replicas):
        self.edit(name, {"spec": {"replicas": replicas}})

    def launch(self, group, name, age=0):
        self._machine(group, name, age, provider_id=f"aws:///z/i-{name}")
        self.objects.pop(("AWSMachine", name), None)

    def join(self, group, name):
        self.launch(group, name)
        self.edit(name, {"status": {"nodeRef": {"name": name}}}, "Machine")
        self.add(node(name, f"aws:///z/i-{name}", metadata={"creationTimestamp": timestamp(self.now)}))

    def fail(self, group, name, code="InsufficientInstanceCapacity", age=0):
        """A Machine made `age` seconds ago is refused now."""
        self._machine(group, name, age)
        self.resize(group, max(1, self.objects["MachineSet", group]["spec"]["replicas"]))
        condition = {"type": "InstanceReady", "status": "False", "reason": "InstanceProvisionFailed"}
        condition |= {"message": f"api error {code}: no", "lastTransitionTime": timestamp(self.now)}
        status = {"status": {"conditions": [condition]}}
        self.add(manifest(f"{INFRASTRUCTURE}/v1beta2", "AWSMachine", name, BUILD.namespace, status))

    def refuse(self, group, code="InsufficientInstanceCapacity"):
        """A launch fails, the server saves that, and the autoscaler takes the replica back."""
        self.fail(group, f"{group}-{self.now}", code)
        self.save(group)
        del self.objects["Machine", f"{group}-{self.now}"]
        self.resize(group, 0)

    def save(self, group):
        self.annotate(group, LAST_FAILURE, write_last_failure(self.group(group).last_failure.refusal))

    def fleet(self):
        for _ in range(3):
            for kind in {NODES, *self._settings.kinds.all, *self.builder.wanted()[0]}:
                alike = (each for (name, _), each in self.objects.items() if name == kind.name)
                self._store.replace(kind, "", [kind.read(json.dumps(each).encode()) for each in alike])
            fleet = self.builder.build()
        assert not fleet.left_out
        return fleet

    def group(self, name):
        return self.fleet().groups[BUILD.id(name, "MachineSet")]

    def having(self, state):
        return {group.state.group.id.name for group in self.fleet().groups.values() if state in group.status}

    def maxes(self):
        return [group.max_size for group in self.fleet().groups.values()]

    def findings(self, name, code):
        return [finding.message for finding in self.group(name).findings if finding.code == code]

    def _machine(self, group, name, age, **arguments):
        created = {"creationTimestamp": timestamp(self.now - age)}
        self.add(BUILD.machine(name, self.objects["MachineSet", group], metadata=created, **arguments))
