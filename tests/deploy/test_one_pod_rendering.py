"""What the chart renders with autoscaler.enabled, with no cluster."""

import json
import re
import shutil

import pytest
import yaml

from provider.bootstrap import registry
from provider.capi.autoscaler_flags import FLAG_NAMES
from provider.sandbox.crds import BOOTSTRAP
from tests.deploy.chart import CHART, ROOT, HelmError, container, grants, helm, of_kind, one, one_pod, pod_spec, render

MONITORED = {"serviceMonitor": {"enabled": True}, "alerts": {"enabled": True}}
WORKLOAD = {"workloadKubeconfig": {"secretName": "test-kubeconfig"}}
MANAGEMENT = {"managementKubeconfig": {"secretName": "management", "key": "config"}}


@pytest.fixture(scope="module")
def default():
    return render(one_pod() | MONITORED)


def autoscaler(manifests):
    (only,) = pod_spec(manifests)["containers"]
    return only


def flag(manifests, name):
    return [each.partition("=")[2] for each in autoscaler(manifests)["args"] if each.partition("=")[0] == f"--{name}"]


def alerts(manifests):
    return {rule["alert"] for rule in one(manifests, "PrometheusRule")["spec"]["groups"][0]["rules"]}


@pytest.mark.parametrize("mode", ["chart", "cert-manager", "insecure"])
def test_one_deployment_no_secret_no_grpc_port_and_the_same_bytes(mode):
    values = one_pod() | {"clusterName": "test", "tls": {"mode": mode}}
    text = helm("template", CHART, values=values)

    assert text == helm("template", CHART, values=values)
    manifests = list(filter(None, yaml.safe_load_all(text)))
    assert one(manifests, "Deployment")["spec"]["replicas"] == 1
    assert of_kind(manifests, "Secret", "Certificate", "Issuer") == []
    assert not re.search("8086|--insecure|--tls", text)


def test_helm_lint_passes():
    values = one_pod() | MONITORED | WORKLOAD | MANAGEMENT | {"clusterName": "test"}
    assert "0 chart(s) failed" in helm("lint", "--strict", CHART, values=values)


def test_the_server_is_a_sidecar_that_no_outage_restarts(default):
    server = container(default)
    assert (server["restartPolicy"], "lifecycle" in server) == ("Always", False)
    assert [server[f"{name}Probe"]["httpGet"]["path"] for name in ("startup", "liveness")] == ["/healthz"] * 2
    config = yaml.safe_load(one(default, "ConfigMap")["data"]["cloud-config.yaml"])
    assert f"--address={config['address']}" in server["args"]
    assert config["grpc_timeout"] == "20s"


def test_a_changed_cloud_config_replaces_the_pod(default):
    changed = render(one_pod() | MONITORED | {"grpcTimeout": "1m"})
    assert one(changed, "Deployment")["spec"]["template"] != one(default, "Deployment")["spec"]["template"]


def test_both_containers_are_scraped(default):
    ports = {
        port["name"]: port["containerPort"]
        for each in (container(default), autoscaler(default))
        for port in each["ports"]
    }
    assert {port["name"]: port["targetPort"] for port in one(default, "Service")["spec"]["ports"]} == ports
    assert [each["port"] for each in one(default, "ServiceMonitor")["spec"]["endpoints"]] == list(ports)
    assert one(default, "NetworkPolicy")["spec"]["ingress"] == [{"ports": [{"port": each} for each in ports.values()]}]


def test_a_dry_run_need_not_be_called(default):
    assert "CapiProviderNotCalled" in alerts(default)
    for mode in (one_pod(), {}):
        assert "CapiProviderNotCalled" not in alerts(render(mode | MONITORED | {"dryRun": True}))


def test_balancing_ignores_each_storage_driver_s_zone_label(default):
    source = "".join(path.read_text() for path in (ROOT / "provider/clouds").rglob("*.py"))
    keys = set(re.findall(r'"((?:topology|csi)\.[\w.-]+/[\w-]+)"', source))
    assert len(keys) >= 4
    assert keys <= set(flag(default, "balancing-ignore-label"))
    assert flag(default, "balance-similar-node-groups") == ["true"]


@pytest.mark.parametrize(
    "extra",
    [
        {"v": 4, "cutoff": 0.5, "big": 20261225, "taint": ["a=b", "c: #d"], "balancing-ignore-label_1": "mine"},
        ["--v=4", "--cutoff=0.5", "--big=20261225", "--taint=a=b", "--taint=c: #d", "--balancing-ignore-label=mine"],
    ],
    ids=["map", "list"],
)
def test_extra_flags_replace_defaults_and_add_labels_to_ignore(default, extra):
    manifests = render(one_pod(extraArgs=extra))
    before, after = (set(autoscaler(each)["args"]) for each in (default, manifests))
    added = {"--v=4", "--cutoff=0.5", "--big=20261225", "--taint=a=b", "--taint=c: #d", "--balancing-ignore-label=mine"}
    assert (before - after, after - before) == ({"--v=2"}, added)


def test_balancing_by_named_labels_drops_those_to_ignore():
    assert flag(render(one_pod(extraArgs={"balancing-label": "a"})), "balancing-ignore-label") == []


def test_the_server_takes_extra_flags_in_both_modes():
    for mode in (one_pod(), {}):
        assert container(render(mode | {"extraArgs": ["--some-flag=a: b"]}))["args"][-1] == "--some-flag=a: b"


def test_the_roles_follow_the_flags(default):
    extra = {
        "namespace": "other",
        "leader-elect-resource-name": 7,
        "status-config-map-name": "s",
        "expander": "priority",
    }
    rule = {"apiGroups": ["example.com"], "resources": ["widgets"], "verbs": ["list"]}
    manifests = render(one_pod(extraArgs=extra, extraRules=[rule]))
    role = one(manifests, "Role")
    assert role["metadata"]["namespace"] == "other"
    assert [rule["resourceNames"] for rule in role["rules"] if "resourceNames" in rule] == [["7"], ["s"]]
    added = {("", "configmaps", "list"), ("", "configmaps", "watch"), ("example.com", "widgets", "list")}
    assert grants(manifests) - grants(default) == added


def test_without_a_lease_two_autoscalers_never_overlap():
    manifests = render(one_pod(extraArgs={"leader-elect": False}))
    assert one(manifests, "Deployment")["spec"]["strategy"] == {"type": "Recreate"}


def test_a_cluster_reached_by_kubeconfig_gets_no_role_and_only_the_server_gets_the_management_s():
    assert not [grant for grant in grants(render(one_pod() | WORKLOAD)) if grant[1] in ("nodes", "pods", "leases")]
    manifests = render(one_pod() | WORKLOAD | MANAGEMENT | {"aws": {"credentialsSecret": "keys"}})
    assert grants(manifests) == set()
    assert "--kubeconfig=/etc/capi-provider/management/config" in container(manifests)["args"]
    assert "--workload-in-cluster" not in container(manifests)["args"]
    assert not re.search("management|AWS", str(autoscaler(manifests)))


def test_the_roles_have_every_bootstrap_kind_but_those_with_secrets(default):
    def bootstrap(manifests):
        return {resource for group, resource, _ in grants(manifests) if group == BOOTSTRAP}

    understood = {kind.lower() + ending for kind in registry._READERS for ending in ("s", "templates")}
    assert understood - bootstrap(default) <= {"kubeadmconfigs", "talosconfigs"}
    assert bootstrap(default).isdisjoint({"*", "kubeadmconfigs", "talosconfigs"})
    assert bootstrap(render({"rbac": {"kubeadmConfigs": False}})) == bootstrap(default)
    narrowed = {"kubeadmConfigs": True, "providerResources": {BOOTSTRAP: ["eksconfigs"]}}
    assert bootstrap(render(one_pod() | {"rbac": narrowed})) == {"eksconfigs", "kubeadmconfigs"}


def test_extra_volumes_objects_and_the_host_s_network():
    volume, mount = {"name": "ca", "configMap": {"name": "ca"}}, {"name": "ca", "mountPath": "/etc/private-ca"}
    objects = [{"kind": "A", "metadata": {"name": "{{ .Release.Name }}-a"}}, "kind: B\nsize: {{ add 1 2 }}"]
    dns = {"hostNetwork": True, "dnsPolicy": "None", "dnsConfig": {"nameservers": ["192.0.2.1"]}}
    for mode in (one_pod(), {}):
        manifests = render(
            mode | dns | {"extraVolumes": [volume], "extraVolumeMounts": [mount], "extraObjects": objects}
        )
        pod = pod_spec(manifests)
        assert (pod["volumes"][-1], {key: pod[key] for key in dns}) == (volume, dns)
        assert all(each["volumeMounts"][-1] == mount for each in (container(manifests), *pod["containers"]))
        assert one(manifests, "Deployment")["spec"]["strategy"]["rollingUpdate"] == {"maxSurge": 0, "maxUnavailable": 1}
        assert (one(manifests, "A")["metadata"]["name"], one(manifests, "B")["size"]) == ("capi-provider-a", 3)


@pytest.mark.parametrize("as_text", [False, True])
def test_the_priorities_go_where_the_autoscaler_reads_them(as_text):
    priorities = {20: ["-spot(-[a-z0-9]{5})?$", r"a\.b: #<c>"], -1: [".*"]}
    value = yaml.safe_dump(priorities) if as_text else priorities
    manifests = render(one_pod(expanderPriorities=value, extraArgs={"namespace": "other"}))
    (written,) = (each for each in of_kind(manifests, "ConfigMap") if "priorities" in each["data"])
    assert yaml.safe_load(written["data"]["priorities"]) == priorities
    assert (written["metadata"]["name"], written["metadata"]["namespace"]) == (
        "cluster-autoscaler-priority-expander",
        "other",
    )
    assert flag(manifests, "expander") == ["priority,price"]
    assert ("", "configmaps", "watch") in grants(manifests)


def test_every_real_expander_passes_and_so_does_one_s_own():
    names = "grpc,priority,price,least-nodes,most-pods,least-waste,mine,random"
    extra = {"expander": names, "grpc-expander-cert": "/a"}
    assert flag(render(one_pod(extraArgs=extra, customExpanders=["mine"])), "expander") == [names]


def test_moves_get_their_reads_and_the_autoscaler_s_flags_only_when_enabled(default):
    values = one_pod(extraArgs=dict.fromkeys(FLAG_NAMES, "1") | {"scan-interval": "1s"})
    timing = {"replaceAfter": "5m", "replaceTimeout": "1h", "maxReplacements": 0}
    assert container(render(values))["args"] == container(default)["args"]
    added = set(container(render(values | {"moves": {"enabled": True} | timing, "joinTimeout": "20m"}))["args"])
    assert added - set(container(default)["args"]) == {
        *("--replace-after=5m", "--replace-timeout=1h", "--max-replacements=0", "--join-timeout=20m"),
        *(f"--autoscaler-arg=--{name}=1" for name in FLAG_NAMES),
    }
    reads = grants(render({"moves": {"enabled": True}})) - grants(render())
    assert ({verb for _, _, verb in reads}, ("", "pods", "list") in reads) == ({"list"}, True)


def test_pods_may_be_created_only_for_the_buffers_controller_and_a_dry_run_only_reads(default):
    def added(flags, **values):
        return grants(render(one_pod(extraArgs=flags) | {"rbac": {"capacityRequests": True}} | values)) - grants(
            default
        )

    controller = ["--capacity-buffer-controller-enabled"]
    assert added(controller) - added([]) == {("", "pods", "create")}
    assert added([*controller, "--capacity-buffer-pod-dry-run-enabled=false"]) == added([])
    assert {verb for _, _, verb in added(controller, dryRun=True)} == {"get", "list", "watch"}


def test_values_reused_from_the_first_release_still_render(tmp_path):
    """`helm upgrade --reuse-values` takes the old chart's defaults in place of the new one's."""
    chart = shutil.copytree(CHART, tmp_path / "chart")
    values = yaml.safe_load((chart / "values.yaml").read_text()) | {"clusterName": "test", "replicas": 2}
    required = json.loads((chart / "values.schema.json").read_text())["required"]
    values = {key: values[key] for key in (*required, "replicas")}
    del values["rbac"]["kubeadmConfigs"], values["rbac"]["capacityRequests"], values["alerts"]["docsURL"]
    values["serviceMonitor"]["enabled"] = values["alerts"]["enabled"] = True
    values["tls"]["mode"] = "insecure"
    (chart / "values.yaml").write_text(yaml.safe_dump(values))

    expected = helm("template", CHART, "--set=clusterName=test,tls.mode=insecure", values=MONITORED)
    assert helm("template", chart) == expected
    with pytest.raises(HelmError, match="--reset-then-reuse-values"):
        helm("template", chart, values=one_pod())


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"autoscaler": {"enabled": True}}, "needs autoscaler.image.tag"),
        (one_pod(image={"tag": 1.3}), "tag"),
        (one_pod(extraargs={}), "extraargs"),
        (one_pod(extraArgs=["expander=price"]), "extraArgs"),
        (one_pod(extraArgs={"a": {"b": "c"}}), "extraArgs"),
        (one_pod(extraArgs={"cloud-provider": "clusterapi"}), "always externalgrpc"),
        (one_pod(extraArgs=["--node-group-auto-discovery=clusterapi:a=b"]), "never reach the server"),
        (one_pod(extraArgs={"kubeconfig": "/a"}), "set workloadKubeconfig"),
        (one_pod(extraArgs=["--namespace"]), "needs a value"),
        (one_pod(extraArgs=["--leader-elect=False"]) | {"replicas": 2}, "set replicas=1"),
        ({"extraArgs": ["--dry-run"]}, "dryRun"),
        ({"grpcTimeout": "20"}, "grpcTimeout"),
        (one_pod(extraArgs={"expander": "priority,least-wast"}), 'no expander "least-wast"'),
        (one_pod(extraArgs=["--expander=priority, price"]), 'no expander " price"'),
        (one_pod(extraArgs=["--expander"]), 'no expander ""'),
        (one_pod(extraArgs={"expander": "price,price"}), "twice"),
        (one_pod(extraArgs={"expander": "random,price"}), "put random last"),
        (one_pod(extraArgs={"expander": "grpc"}), "needs --grpc-expander-cert"),
        (one_pod(expanderPriorities={1: ["a"]}, extraArgs={"expander": "price"}), "has no effect"),
        (one_pod(expanderPriorities={1: ["*-spot"]}), "error parsing regexp"),
        (one_pod(expanderPriorities={"high": ["a"]}), "must be a whole number"),
        (one_pod(expanderPriorities="1: a"), "must be a whole number with a list"),
        (one_pod(expanderPriorities={1: ["a"]}) | WORKLOAD, "reads that ConfigMap in the workload cluster"),
        ({"autoscaler": {"expanderPriorities": {1: ["a"]}}}, "needs autoscaler.enabled"),
        ({"rbac": {"capacityRequests": True}}, "needs autoscaler.enabled"),
        ({"dnsPolicy": "None"}, "needs dnsConfig.nameservers"),
        ({"joinTimeout": "10"}, "joinTimeout"),
    ],
)
def test_bad_values_are_refused(values, words):
    with pytest.raises(HelmError, match=re.escape(words)):
        render(values)
