"""Kubelet settings, from each bootstrap provider's template to the wire."""

import base64
import gzip

import pytest

from provider.sandbox.crds import BOOTSTRAP
from tests.support.predictions import BUILD, GIB, MIB, ZONE, aws, prediction

FLAGS = {
    "node-labels": "team=ml,empty=",
    "register-with-taints": "team=ml:NoSchedule,node.cloudprovider.kubernetes.io/uninitialized=true:NoSchedule",
    "max-pods": "42",
    "kube-reserved": "cpu=100m,memory=1Gi",
    "system-reserved": "cpu=50m,memory=200Mi",
    "eviction-hard": "memory.available<300Mi",
}
AS_LIST = [{"name": name, "value": value} for name, value in FLAGS.items()]
AS_TEXT = [f"{name}={value}" for name, value in FLAGS.items()]
AGENT = {"nodeLabels": ["team=ml", "empty="], "nodeTaints": ["team=ml:NoSchedule"]}
CONFIG = "apiVersion: kubelet.config.k8s.io/v1beta1\nkind: KubeletConfiguration\n"
CONFIG += "maxPods: 42\nkubeReserved: {cpu: 150m, memory: 1Gi}\nevictionHard: {memory.available: 500Mi}\n"


@pytest.fixture
def with_config():
    def create(inner, kind="Kubeadm", machine=None, **group):
        version = "v1beta1" if kind == "RKE2" else "v1beta2"
        config = BUILD.template(f"{BOOTSTRAP}/{version}", f"{kind}ConfigTemplate", "workers", inner)
        return prediction(aws(BUILD, machine, bootstrap=config, **group))

    return create


def kubeadm(flags=None, files=None, **join):
    return {"joinConfiguration": {"nodeRegistration": {"kubeletExtraArgs": flags}, **join}, "files": files}


def patched(files, flags=None):
    inline = [{"path": f"/patches/{name}", "content": content} for name, content in files.items()]
    return kubeadm(flags, inline, patches={"directory": "/patches/"})


@pytest.mark.parametrize(
    ("kind", "inner"),
    [
        ("Kubeadm", kubeadm(FLAGS)),
        ("Kubeadm", kubeadm(AS_LIST)),
        ("EKS", {"kubeletExtraArgs": FLAGS}),
        ("Nodeadm", {"kubelet": {"flags": [f"--{flag}" for flag in AS_TEXT]}}),
        (
            "Nodeadm",
            {"kubelet": {"flags": ["--max-pods", "42", " ".join(f"--{f}" for f in AS_TEXT if "max" not in f)]}},
        ),
        ("RKE2", {"agentConfig": AGENT | {"kubelet": {"extraArgs": AS_TEXT[2:]}}}),
        ("KThrees", {"agentConfig": AGENT | {"kubeletArgs": AS_TEXT[2:]}}),
    ],
)
def test_flags(with_config, kind, inner):
    seen = with_config(inner, kind)

    assert (seen.labels["team"], seen.labels["empty"], seen.taints) == ("ml", "", ["team=ml:NoSchedule"])
    assert (seen.capacity["pods"], seen.withheld("cpu"), seen.withheld("memory")) == (42, 150, GIB + 500 * MIB)
    assert seen.codes == set()


@pytest.mark.parametrize(
    "inner",
    [
        patched({"kubeletconfiguration.yaml": CONFIG, "kube-apiserver.yaml": "maxPods: 1"}),
        patched(
            {
                "kubeletconfiguration1+merge.json": '{"maxPods": 42}',
                "kubeletconfiguration0.yaml": CONFIG.replace("42", "7"),
            }
        ),
        patched(
            {
                "kubeletconfiguration0.yaml": CONFIG.replace("1Gi", "9Gi") + "systemReserved: {cpu: 1}",
                "kubeletconfiguration1+json.yaml": "[{op: replace, path: /kubeReserved/memory, value: 1Gi},"
                " {op: remove, path: /systemReserved}]",
            }
        ),
        patched({"kubeletconfiguration.yaml": CONFIG.replace("42", "7")}, {"max-pods": "42"}),
        kubeadm(
            {"config": "/k.yaml"},
            [{"path": "/other.yaml", "content": "maxPods: 1"}, {"path": "/k.yaml", "content": CONFIG}],
        ),
        kubeadm(
            {"config": "/k.yaml"},
            [
                {
                    "path": "/k.yaml",
                    "encoding": "gzip+base64",
                    "content": base64.b64encode(gzip.compress(CONFIG.encode())).decode(),
                }
            ],
        ),
    ],
    ids=["patch", "name order", "json patch", "flag wins", "config flag", "encoded"],
)
def test_kubeadm_files(with_config, inner):
    seen = with_config(inner)

    assert (seen.capacity["pods"], seen.withheld("cpu"), seen.withheld("memory")) == (42, 150, GIB + 500 * MIB)


def test_nodeadm_config_merges_over_the_images_defaults(with_config):
    config = {
        "maxPods": 42,
        "kubeReserved": {"memory": "1Gi"},
        "registerWithTaints": [{"key": "a", "effect": "NoExecute"}],
    }
    seen = with_config({"kubelet": {"config": config}}, "Nodeadm")

    assert (seen.capacity["pods"], seen.withheld("cpu"), seen.withheld("memory")) == (42, 80, GIB + 100 * MIB)
    assert seen.taints == ["a:NoExecute"]


def test_a_files_taints_never_reach_the_node_under_kubeadm(with_config):
    patch = "[{op: add, path: /registerWithTaints/-, value: {key: b, effect: NoExecute}}]"
    files = {
        "kubeletconfiguration0.yaml": "registerWithTaints: [{key: a, effect: NoExecute}]",
        "kubeletconfiguration1+json.yaml": patch,
    }

    seen = with_config(patched(files))

    assert seen.taints == []
    assert all(f"the taint {key}:NoExecute never reaches the Node" in seen.message("bad-node-setting") for key in "ab")


def test_a_bootstrap_kind_that_is_not_read_is_said_so(with_config):
    assert with_config({}, "MicroK8s").codes == {"bootstrap-not-read"}


def test_the_eks_disk_matches_a_real_node(with_config):
    seen = with_config({}, "Nodeadm", {"rootVolume": {"size": 100}})

    assert 0.99 < seen.allocatable["ephemeral-storage"] / 95551679124 <= 1


@pytest.mark.parametrize(
    ("config", "memory", "disk_share"),
    [
        ("{}", 100 * MIB, 0.1),
        ("evictionHard: {nodefs.available: 5%}", 0, 0.05),
        ("{evictionHard: {memory.available: 1Gi}, mergeDefaultEvictionSettings: true}", GIB, 0.1),
    ],
)
def test_naming_one_eviction_threshold_switches_off_the_others(with_config, config, memory, disk_share):
    seen = with_config(patched({"kubeletconfiguration.yaml": config}), machine={"rootVolume": {"size": 100}})

    assert seen.withheld("memory") == memory
    assert seen.withheld("ephemeral-storage") / seen.capacity["ephemeral-storage"] == pytest.approx(disk_share)


def test_reserved_cpus_and_pods_per_core(with_config):
    seen = with_config(kubeadm({"reserved-cpus": "0-1,3", "kube-reserved": "cpu=1", "pods-per-core": "5"}))

    assert (seen.allocatable["cpu"], seen.capacity["pods"]) == (1000, 20)


def test_a_value_filled_in_on_the_host_is_unknown(with_config):
    labels = f"a=1,{ZONE}={{{{ ds.zone | pick(1, 2) }}}},b=$B,c=${{C}},d=$(cut -d, -f1),e=2"
    seen = with_config(
        kubeadm({"node-labels": labels, "max-pods": "${PODS}", "register-with-taints": "t=$T:NoSchedule"})
    )

    assert {key: value for key, value in seen.labels.items() if len(key) == 1} == {"a": "1", "e": "2"}
    assert (seen.labels[ZONE], seen.capacity["pods"], seen.taints) == ("us-east-1a", 110, [])
    assert seen.codes == {"value-set-on-host"}


@pytest.mark.parametrize(
    ("inner", "code"),
    [
        (kubeadm({"max-pods": "many", "node-labels": "no value", "kube-reserved": "memory=lots"}), "bad-node-setting"),
        (patched({"kubeletconfiguration.yaml": "maxPods: [1"}), "bad-node-setting"),
        (kubeadm({"config": "/k"}, [{"path": "/k", "encoding": "gzip+base64", "content": "AAAA"}]), "bad-node-setting"),
        (kubeadm({"config": "/k"}, [{"path": "/k", "contentFrom": {"secret": {"name": "s"}}}]), "value-set-on-host"),
        (kubeadm("not a map"), "bad-object"),
    ],
)
def test_a_bad_setting_is_a_finding_and_the_template_stands(with_config, inner, code):
    seen = with_config(inner)

    assert (seen.codes - {"max-capped"}, seen.capacity["pods"], seen.withheld("memory")) == ({code}, 110, 100 * MIB)


def test_only_labels_that_cluster_api_syncs_come_from_the_machine(with_config):
    synced = ["node-role.kubernetes.io/ml", "a.node-restriction.kubernetes.io/x", "node.cluster.x-k8s.io/pool"]
    unsynced = ["team", "x.node-role.kubernetes.io/ml", "notnode.cluster.x-k8s.io/pool"]
    seen = with_config({}, machine_labels=dict.fromkeys(synced + unsynced, "yes"))

    assert {key for key, value in seen.labels.items() if value == "yes"} == set(synced)


def test_taints_of_the_registration_and_the_machine_but_not_of_start_up(with_config):
    taints = [{"key": key, "effect": "NoSchedule"} for key in ("a", "ebs.csi.aws.com/agent-not-ready")]
    machine = [{"key": key, "effect": "NoExecute"} for key in ("b", "node.cluster.x-k8s.io/uninitialized")]
    inner = {"joinConfiguration": {"nodeRegistration": {"taints": taints}}}
    seen = with_config(inner, spec={"template": {"spec": {"taints": machine}}})

    assert seen.taints == ["a:NoSchedule", "b:NoExecute"]
