"""kubeadm: drop-in files, which taints count, Windows, the kubelet's disk, and labels that stop it."""

import json

import pytest
import yaml

from tests.support.in_process import one_group, predicted, with_flags
from tests.support.predictions import CAPACITY, GIB, MIB, OS

DISK = "ephemeral-storage"
HEADER = {"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": "KubeletConfiguration"}
PIPE = "npipe:////./pipe/containerd-containerd"


def kubeadm(config, **group):
    return predicted(one_group({"rootVolume": {"size": 50}}, config, **group))


def with_files(files, flags=None):
    inline = [
        {"path": path, "content": json.dumps(HEADER | yaml.safe_load(content))} for path, content in files.items()
    ]
    config = with_flags({"config-dir": "/d/", **(flags or {})}) | {"files": inline}
    config["joinConfiguration"]["patches"] = {"directory": "/p"}
    return kubeadm(config)


def test_drop_ins_merge_in_order_over_the_patches_and_under_the_flags():
    files = {
        "/d/b/1.conf": "{maxPods: 42, systemReserved: null}",
        "/d/a.conf": "{maxPods: 7, kubeReserved: {cpu: 1000m}}",
        "/d/z.yaml": "maxPods: 1",
        "/dd/z.conf": "maxPods: 2",
        "/p/kubeletconfiguration0.yaml": "{maxPods: 3, kubeReserved: {cpu: '2', memory: 1Gi}}",
        "/p/kubeletconfiguration1.yaml": "{systemReserved: {cpu: '1'}}",
    }
    seen = with_files(files)

    assert (seen.capacity["pods"], seen.codes) == (42, set())
    assert (seen.withheld("cpu"), seen.withheld("memory")) == (1000, GIB + 100 * MIB)
    assert with_files(files, {"max-pods": "9"}).capacity["pods"] == 9


def test_a_threshold_in_a_drop_in_keeps_the_defaults_of_the_others_but_a_flag_does_not():
    files = {"/d/a.conf": "evictionHard: {nodefs.available: 5%}"}

    assert with_files(files).withheld("memory") == 100 * MIB
    assert with_files(files, {"eviction-hard": "nodefs.available<5%"}).withheld("memory") == 0


@pytest.mark.parametrize(("flag", "taints"), [("b:NoExecute", ["b:NoExecute"]), ("", []), (None, ["a:NoSchedule"])])
def test_the_taint_flag_replaces_the_list(flag, taints):
    config = with_flags({"register-with-taints": flag}, taints=[{"key": "a", "effect": "NoSchedule"}])

    assert kubeadm(config).taints == taints


@pytest.mark.parametrize("config", [with_flags(criSocket=PIPE), with_flags({"container-runtime-endpoint": PIPE})])
def test_a_named_pipe_means_windows_whatever_the_provider_defaults_to(config):
    seen = kubeadm(config, status={"nodeInfo": {"operatingSystem": "linux"}})

    assert (seen.labels[OS], seen.labels["beta.kubernetes.io/os"], seen.withheld("memory")) == ("windows",) * 2 + (
        500 * MIB,
    )


@pytest.mark.parametrize(
    ("point", "root", "own"),
    [
        ("/var/lib/kubelet/", None, True),
        ("/var", None, True),
        ("/var/lib/kube", None, False),
        ("/var/lib/containerd", None, False),
        ("/var/lib/kubelet/pods", None, False),
        ("none", None, False),
        ("/mnt", "/mnt/kubelet", True),
        ("/var/lib/kubelet", "/opt/kubelet", False),
    ],
)
def test_a_disk_under_the_kubelets_folder_is_not_the_root_volume(point, root, own):
    config = with_flags({"root-dir": root}) | {"mounts": [["swap"], ["LABEL=data", point, "xfs"]]}
    seen, annotated = kubeadm(config), kubeadm(config, annotations={CAPACITY + "ephemeral-disk": "9Gi"})

    assert (DISK not in seen.capacity, CAPACITY + "ephemeral-disk" in seen.message("unknown-disk")) == (own, own)
    assert (annotated.capacity[DISK], annotated.codes) == (9 * GIB, set())


@pytest.mark.parametrize(
    ("script", "own"),
    [
        ("mkfs.xfs /dev/sdb && mount /dev/sdb /var/lib/kubelet", True),
        ("echo '/dev/sdb /var/lib/ xfs defaults 0 2' >> /etc/fstab", True),
        ("ln -sf /mnt/kubelet /var/lib/kubelet", True),
        ("[Mount]\nWhat=/dev/sdb\nWhere=/var/lib/kubelet", True),
        ("mount --make-rshared /var/lib/kubelet", False),
        ("mkdir -p /var/lib/kubelet; mount /dev/sdb /var/lib/containerd", False),
    ],
)
def test_nor_is_one_that_a_script_mounts(script, own):
    for config in (
        {"preKubeadmCommands": [script]},
        {"ignition": {"containerLinuxConfig": {"additionalConfig": script}}},
    ):
        assert (DISK not in kubeadm(config).capacity) == own


@pytest.mark.parametrize(
    ("label", "fix"),
    [
        ("node-role.kubernetes.io/ml=", "belongs in the group's spec.template.metadata.labels"),
        ("a.node-restriction.kubernetes.io/x={{ ds.x }}", "belongs in the group's spec.template.metadata.labels"),
        ("kubernetes.io/role=ml", "a domain of your own"),
        ("team.k8s.io/name=ml", "a domain of your own"),
        ("team=m/l", "not a valid value"),
    ],
)
@pytest.mark.parametrize("kind", ["Kubeadm", "EKS", "RKE2"])
def test_a_label_that_makes_the_kubelet_exit_is_an_error(kind, label, fix):
    flags = {"node-labels": f"good=1,{label}"}
    config = with_flags(flags) | {"kubeletExtraArgs": flags, "agentConfig": {"nodeLabels": ["good=1", label]}}
    seen = kubeadm(config, bootstrap=kind)
    finding, cap = seen.group.findings

    assert (finding.severity, finding.place.kind, seen.labels["good"]) == ("error", f"{kind}ConfigTemplate", "1")
    assert (cap.code, seen.bounds) == ("max-capped", (0, 0))
    assert "will not start" in finding.message
    assert fix in finding.message
    assert label.partition("=")[0] not in seen.labels


def test_the_labels_that_a_kubelet_may_set():
    keys = [
        "node.kubernetes.io/a",
        "x.kubelet.kubernetes.io/a",
        "beta.kubernetes.io/os",
        "cluster.x-k8s.io/a",
        "notk8s.io/a",
    ]
    seen = kubeadm(with_flags({"node-labels": ",".join(f"{key}=linux" for key in keys) + ",spot"}))

    assert seen.labels["spot"] == ""
    assert (set(keys) <= seen.labels.keys(), seen.codes) == (True, set())
