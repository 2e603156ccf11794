"""Settings on which the kubelet or kubeadm exits, and those that only look so."""

import json

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from provider.bootstrap.options import FIELDS, FLAGS
from provider.model.quantity import parse_amounts
from tests.support.commands import ROOT
from tests.support.in_process import BUILD, one_group, predicted, with_flags
from tests.support.pods import pod, spec
from tests.support.predictions import ARCH, GIB, MIB, MemoryWorld, aws
from tests.support.taught_group import Group
from tests.support.verdicts import why

RECORDED = ROOT.parent / "shared" / "kubelet"
HEADER = {"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration"}
DISK = "ephemeral-storage"


def flags(*written, **spec):
    pairs = (text.partition("=") for text in written)
    return with_flags([{"name": name, "value": value} for name, _, value in pairs]) | spec


def inline(path, content):
    return [{"path": path, "content": content if isinstance(content, str) else json.dumps(content)}]


def patch(content, *written, name="kubeletconfiguration.yaml", **spec):
    config = flags(*written, files=inline(f"/p/{name}", content), **spec)
    config["joinConfiguration"]["patches"] = {"directory": "/p"}
    return config


def operation(op, path):
    return patch([{"op": op, "path": path, "value": "1"}], name="kubeletconfiguration+json.json")


def drop_in(content):
    return flags("config-dir=/d", files=inline("/d/a.conf", content))


def seen_with(config, **group):
    return predicted(one_group({"rootVolume": {"size": 50}}, config, **group))


def severities(seen):
    return {str(finding.severity) for finding in seen.group.findings if finding.code == "bad-node-setting"}


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        (flags("eviction-hard=nodefs.available>1Gi"), "NAME<VALUE"),
        (flags("eviction-hard=disk.available<1Gi"), "'disk.available' is not one of"),
        (flags("eviction-hard=imagefs.available<0"), "write 0%"),
        (flags("eviction-soft=pid.available<5%", "eviction-soft-grace-period=memory.available=1m"), "no grace period"),
        (flags("eviction-soft-grace-period=memory.available=90"), "not a duration"),
        (flags("system-reserved=memory=1GB"), "not a quantity"),
        (flags("system-reserved=storage=1Gi"), "'storage' is not one of"),
        (flags("system-reserved=memory=9Gi", "kube-reserved=memory=8Gi"), "the node has"),
        (flags("system-reserved=ephemeral-storage=45Gi"), "the node has"),
        (flags("reserved-cpus=0,4"), "names CPU 4"),
        (flags("reserved-cpus=3-1"), "ends before it starts"),
        (flags("reserved-cpus=0", "system-reserved-cgroup=/s"), "cannot go with"),
        (flags("node-labels=a=1, b=2"), "stray argument"),
        (flags("allowed-unsafe-sysctls=net.core.*,kernel.shm*,vm.max_map_count"), "'vm.max_map_count' is not known"),
        (flags("tls-cipher-suites=TLS_AES_128_GCM_SHA256,ECDHE-RSA-AES128-SHA"), "'ECDHE-RSA-AES128-SHA' is not one"),
        (flags("max-pods=-1"), "below 0"),
        (flags("max-pods=1.5", "max-pods=5"), "not a whole number"),
        (flags("fail-swap-on=no"), "neither true nor false"),
        (flags("--max-pods=5"), "without any"),
        (flags("register-with-taints=a=b"), "is not key=value:Effect"),
        (flags("register-with-taints=a=b:NoSchedule,a=c:NoSchedule"), "twice"),
        (with_flags(taints=[{"key": "a", "effect": "Never"}]), "is not key=value:Effect"),
        (flags("cpu-manager-policy=static"), "needs some cpu"),
        (flags("cpu-manager-policy=Static"), "not one of none, static"),
        (flags("memory-manager-policy=Static", "reserved-memory=0:memory=1Gi"), "add up to 100Mi"),
        (flags("image-gc-high-threshold=70"), "80, is not below"),
        (flags("enforce-node-allocatable=pods,kube-reserved"), "needs kubeReservedCgroup"),
        (flags("cgroups-per-qos=false"), "needs cgroupsPerQOS"),
        (patch({"maxPods": "50"}, "max-pods=50"), "without quotes"),
        (patch({"evictionHard": {"pid.available": 100}}), "quote each number"),
        (patch({"shutdownGracePeriodCriticalPods": "10s"}), "longer than"),
        (patch({"kind": "Kubelet"}), "must be KubeletConfiguration"),
        (patch("maxPods: [1"), "its content"),
        (patch([{"op": "add", "path": "/maxPods", "value": 1}]), "a file named +json"),
        (patch({}, name="kubeletconfiguration+yaml.yaml"), "only strategic, merge or json"),
        (operation("add", "/systemReserved/cpu"), "has no /systemReserved"),
        (operation("remove", "/maxPods"), "has no /maxPods"),
        (drop_in({"kind": "KubeletConfiguration"}), "must have apiVersion"),
        (flags("config=/k", files=inline("/k", "")), "must have apiVersion"),
    ],
)
def test_a_setting_that_stops_the_kubelet_is_an_error_and_the_group_cannot_grow(config, cause):
    seen = seen_with(config)

    assert cause in seen.message("bad-node-setting")
    assert (severities(seen), seen.bounds) == ({"error"}, (0, 0))


@pytest.mark.parametrize(
    ("config", "cause"),
    [
        (flags("node-label=a=b"), "the nearest name is node-labels"),
        (flags("container-runtime=remote"), "no longer has the flag"),
        (flags("cloud-provider=openstack"), "use external"),
        (flags("feature-gates=DynamicKubeletConfig=true"), "has no feature gate"),
        (flags("feature-gates=SidecarContainers=false"), "does not let"),
        (flags("config-dir=/d"), "must exist"),
        (flags(files=inline("/etc/default/kubelet", "KUBELET_EXTRA_ARGS=--max-pods=x")), "systemd unit"),
        (flags("max-pods=PODS", preKubeadmCommands=["sed -i s/PODS/9/ /run/kubeadm/join.yaml"]), "a script may"),
        (patch({"maxPods": "PODS"}, preKubeadmCommands=["sed -i s/PODS/9/ /p/*"]), "a script may"),
        (patch({"maxPods": 5}, name="kubeletconfiguration.yml"), "is ignored"),
        (patch({"maxpods": 5}), "the nearest name is maxPods"),
        (flags("max-pods=0"), "no pod can run"),
        (flags(f"node-labels={ARCH}=arm64"), "resets kubernetes.io/arch to amd64"),
        (drop_in(HEADER | {"evictionHard": None, "maxPod": 1}), "is ignored"),
    ],
)
def test_what_depends_on_the_host_or_does_not_stop_it_is_a_warning(config, cause):
    seen = seen_with(config)

    assert cause in seen.message("bad-node-setting")
    assert (severities(seen), seen.bounds, seen.labels[ARCH]) == ({"warning"}, (0, 10), "amd64")


@pytest.mark.parametrize(
    "config",
    [
        flags("eviction-hard=nodefs.available<0%,imagefs.inodesFree<.5%", "kube-reserved=pid=1k,", "v=2"),
        flags("eviction-soft=memory.available<1Gi", "eviction-soft-grace-period=memory.available=1m30s"),
        flags("cpu-manager-policy=static", "reserved-cpus=0-1,1"),
        flags("cpu-manager-policy=static", "kube-reserved=cpu=${CPU}"),
        flags("memory-manager-policy=Static", "reserved-memory=0:memory=1124Mi", "kube-reserved=memory=1Gi"),
        flags("max-pods={{ ds.meta_data.pods | int }}", "provider-id=x://{{ a }}", "cloud-provider=external"),
        flags("max-pods=5 --pods-per-core=1", "feature-gates=RotateKubeletServerCertificate=true"),
        flags("cgroups-per-qos=false", 'enforce-node-allocatable=""'),
        patch({"kubeReserved": {"mem": "lots"}, "maxPods": 0}, "kube-reserved=memory=1Gi"),
        patch({"maxPods": "{{ ds.pods }}", "aFieldOfALaterVersion": 1}),
        operation("add", "/authentication/x509/clientCAFile"),
        operation("replace", "/providerID"),
    ],
)
def test_valid_settings_raise_no_alarm(config):
    seen = seen_with(config)

    assert (seen.codes - {"value-set-on-host"}, seen.bounds) == (set(), (0, 10))


def test_an_old_version_keeps_its_flags():
    config = flags("cloud-provider=aws", "container-runtime=remote", "feature-gates=CSIMigrationAWS=true")

    assert seen_with(config, spec={"template": {"spec": {"version": "v1.26.3"}}}).codes == set()


def test_a_missing_companion_stops_nothing_where_the_image_has_defaults_of_its_own():
    arguments = {"cpu-manager-policy": "static", "enforce-node-allocatable": "kube-reserved"}

    assert seen_with({"kubeletExtraArgs": arguments}, bootstrap="EKS").codes == set()


def test_a_node_that_joined_with_the_settings_disproves_the_error():
    world = MemoryWorld()
    group = Group(world, aws(BUILD, bootstrap=BUILD.kubeadm_config_template(kubelet={"max-pods": "PODS"})))
    assert world.predict().bounds == (0, 0)
    group.join("one", ready=False)

    seen = world.predict()
    assert (severities(seen), seen.bounds) == ({"warning"}, (0, 10))
    assert "Node/one joined" in seen.message("bad-node-setting")


def test_repeated_map_flags_merge_and_the_environment_file_comes_last():
    extra = inline("/etc/default/kubelet", '# a comment\nKUBELET_EXTRA_ARGS="--max-pods 9 --kube-reserved=cpu=2"\n')
    seen = seen_with(flags("kube-reserved=cpu=1", "kube-reserved=memory=1Gi", "max-pods=5", files=extra))

    assert (seen.withheld("cpu"), seen.withheld("memory"), seen.capacity["pods"]) == (2000, GIB + 100 * MIB, 9)


def test_settings_that_take_nothing_off_or_remove_the_disk():
    for config in (flags("experimental-allocatable-ignore-eviction=true"), drop_in(HEADER | {"evictionHard": None})):
        assert seen_with(config).capacity == seen_with(config).allocatable
    assert DISK not in seen_with(flags("local-storage-capacity-isolation=false")).capacity


@pytest.mark.parametrize(
    ("commands", "pages"),
    [
        (["sysctl --system"], {"hugepages-2Mi": 20 * MIB}),
        (["echo 512 > /proc/sys/vm/nr_hugepages"], {"hugepages-2Mi": GIB}),
        (["echo 2 | tee /sys/kernel/mm/hugepages/hugepages-1048576kB/nr_hugepages"], {"hugepages-1Gi": 2 * GIB}),
        (["# echo 512 > /proc/sys/vm/nr_hugepages"], {}),
    ],
)
def test_huge_pages_that_a_command_sets_up(commands, pages):
    seen = seen_with(flags(preKubeadmCommands=commands, files=inline("/etc/sysctl.d/a.conf", "vm.nr_hugepages = 10")))

    assert {name: size for name, size in seen.allocatable.items() if name.startswith("huge")} == pages
    assert seen.withheld("memory") == sum(pages.values()) + 100 * MIB


TEXT = st.lists(st.sampled_from(["cpu", "memory.available", "0", "1", "%", "=", "<", ",", " ", "-", ":", "$A", "'"]))
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-1, 2) | st.sampled_from(["Static", "static"]) | TEXT.map("".join),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(["cpu", "limits"]), inner),
    max_leaves=3,
)


@given(
    st.dictionaries(st.sampled_from(sorted(FIELDS)), VALUES, min_size=10, max_size=30),
    st.dictionaries(st.sampled_from(sorted(FLAGS.keys() - {"config"})), TEXT.map("".join), max_size=20),
)
def test_any_settings_give_a_template_and_a_cap_only_with_an_error(fields, arguments):
    seen = seen_with(patch(fields, *(f"{name}={value}" for name, value in arguments.items())))

    assert seen.capacity["cpu"] == 4000
    assert (seen.bounds == (0, 0)) == ("error" in severities(seen))


@pytest.mark.skipif(not RECORDED.exists(), reason="the recordings of a real kubelet are not beside the checkout")
def test_against_a_real_kubelet():
    for name, outcome in json.loads((RECORDED / "outcomes.json").read_text()).items():
        seen = predicted(list(yaml.safe_load_all((RECORDED / f"{name}.yaml").read_text())), "w")
        if "stopped" in outcome:
            assert "not start" in seen.message("bad-node-setting"), name
            assert (seen.bounds == (0, 0)) == ("flag" not in name), name
            continue
        capacity, allocatable = parse_amounts(outcome["capacity"]), parse_amounts(outcome["allocatable"])
        taints = [f"{t['key']}={t.get('value', '')}:{t['effect']}".replace("=:", ":") for t in outcome["taints"]]
        assert (seen.bounds, seen.taints, seen.capacity["pods"]) == ((0, 5), taints, capacity["pods"]), name
        assert outcome["labels"].items() <= seen.labels.items(), name
        withheld = {key: capacity[key] - allocatable[key] for key in capacity if capacity[key] or key == "pods"}
        assert {key: seen.withheld(key) for key in seen.capacity} == pytest.approx(withheld, rel=0.001), name


@pytest.mark.parametrize(("written", "answer"), [("max-pods=x", "no group would wake"), ("max-pod=9", "may wake")])
def test_why_does_not_promise_a_node_whose_kubelet_may_exit(written, answer):
    printed = why([*one_group(None, flags(written)), pod("p", spec({"cpu": "1"}))]).out

    assert (answer in printed.splitlines()[0], "not start" in " ".join(printed.split())) == (True, True)


def test_the_autoscaler_is_told_that_the_group_cannot_grow(predict, build):
    bootstrap = build.kubeadm_config_template(kubelet={"max-pods": "42", "kube-reserved": "memory=1GB"})
    seen = predict(aws(build, bootstrap=bootstrap, replicas=2))

    assert (seen.bounds, seen.capacity["pods"]) == ((0, 2), 42)
