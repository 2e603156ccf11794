"""What the chart renders, with no cluster."""

import base64
import re
import tomllib

import pytest
import yaml

from provider.fleet.settings import Selector
from tests.deploy.chart import (
    CHART,
    ROOT,
    HelmError,
    autoscaler_values,
    container,
    grants,
    helm,
    of_kind,
    one,
    pod_spec,
    render,
)

ROLE = "arn:aws:iam::123456789012:role/capi-provider"
MONITORED = {"serviceMonitor": {"enabled": True}, "alerts": {"enabled": True}}
EVERYTHING = MONITORED | {
    "namespaces": ["a", "b"],
    "workloadKubeconfig": {"secretName": "test-kubeconfig"},
    "tls": {"mode": "cert-manager"},
    "aws": {"credentialsSecret": "aws"},
}


@pytest.fixture(scope="module")
def default():
    return render()


def selectors(manifests):
    flags = (argument.partition("=") for argument in container(manifests)["args"])
    return [Selector.parse(value) for flag, _, value in flags if flag == "--node-group-auto-discovery"]


def variables(manifests):
    return {entry["name"]: entry.get("value", entry.get("valueFrom")) for entry in container(manifests)["env"]}


def cloud_config(manifests):
    (secret,) = (each for each in of_kind(manifests, "Secret") if "cloud-config.yaml" in each["data"])
    return yaml.safe_load(base64.b64decode(secret["data"]["cloud-config.yaml"]))


@pytest.mark.parametrize("values", [{}, EVERYTHING], ids=["default", "everything"])
def test_helm_lint_passes(values):
    assert "0 chart(s) failed" in helm("lint", "--strict", CHART, values={"clusterName": "test"} | values)


def test_the_default_image_has_the_packages_version(default):
    version = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]["version"]
    assert container(default)["image"] == f"capi-provider:{version}"


def test_a_digest_replaces_the_tag():
    digest = "sha256:" + "a" * 64
    image = {"repository": "example.com:5000/provider", "tag": "v2", "digest": digest}
    assert container(render({"image": image}))["image"] == f"example.com:5000/provider@{digest}"


def test_the_default_is_two_spread_replicas_with_mutual_tls(default):
    deployment = one(default, "Deployment")["spec"]
    assert deployment["replicas"] == 2
    assert one(default, "PodDisruptionBudget")["spec"]["maxUnavailable"] == 1
    spread = pod_spec(default)["topologySpreadConstraints"]
    assert [each["topologyKey"] for each in spread] == ["kubernetes.io/hostname", "topology.kubernetes.io/zone"]
    command, *flags = container(default)["args"]
    assert command == "serve"
    assert all(re.fullmatch(r"--[a-z-]+=\S+", flag) for flag in flags)
    assert {"--tls-cert", "--tls-key", "--client-ca"} <= {flag.partition("=")[0] for flag in flags}
    assert container(default)["securityContext"]["readOnlyRootFilesystem"]
    assert selectors(default) == [Selector(cluster_name="test")]


def test_every_selector_finds_the_pods_even_if_pod_labels_collide():
    manifests = render(MONITORED | {"podLabels": {"app.kubernetes.io/name": "other", "team": "a"}})
    labels = one(manifests, "Deployment")["spec"]["template"]["metadata"]["labels"]
    assert labels["team"] == "a"
    for selector in (
        one(manifests, "Deployment")["spec"]["selector"]["matchLabels"],
        one(manifests, "Service")["spec"]["selector"],
        one(manifests, "PodDisruptionBudget")["spec"]["selector"]["matchLabels"],
        one(manifests, "NetworkPolicy")["spec"]["podSelector"]["matchLabels"],
        *(each["labelSelector"]["matchLabels"] for each in pod_spec(manifests)["topologySpreadConstraints"]),
    ):
        assert selector
        assert selector.items() <= labels.items()
    monitored = one(manifests, "ServiceMonitor")["spec"]["selector"]["matchLabels"]
    assert monitored.items() <= one(manifests, "Service")["metadata"]["labels"].items()


def test_the_ports_agree_from_the_cloud_config_to_the_flags():
    manifests = render(MONITORED)
    spec = container(manifests)
    ports = {port["name"]: port["containerPort"] for port in spec["ports"]}
    service = {port["name"]: port for port in one(manifests, "Service")["spec"]["ports"]}
    assert cloud_config(manifests)["address"] == f"capi-provider.tools.svc:{service['grpc']['port']}"
    assert f"--address=:{ports[service['grpc']['targetPort']]}" in spec["args"]
    (endpoint,) = one(manifests, "ServiceMonitor")["spec"]["endpoints"]
    probes = (spec[f"{name}Probe"]["httpGet"]["port"] for name in ("startup", "liveness", "readiness"))
    for name in (service[endpoint["port"]]["targetPort"], *probes):
        assert f"--http-address=:{ports[name]}" in spec["args"]
    admitted = [rule["ports"] for rule in one(manifests, "NetworkPolicy")["spec"]["ingress"]]
    assert admitted == [[{"port": ports["grpc"]}], [{"port": ports["http"]}]]


@pytest.mark.parametrize("arrangement", ["self-managed", "management"])
def test_the_autoscalers_values_fit_the_chart(default, arrangement):
    values = autoscaler_values(arrangement)
    assert values["cloudProvider"] == "externalgrpc"
    assert values["autoDiscovery"]["clusterName"]
    assert values["extraArgs"]["node-info-cache-expire-time"] == "1m"
    admitted = one(default, "NetworkPolicy")["spec"]["ingress"][0]["from"]
    assert admitted == [{"podSelector": {"matchLabels": values["additionalLabels"]}}]

    secrets = {each["metadata"]["name"]: each["data"] for each in of_kind(default, "Secret")}
    secrets["CLUSTER-kubeconfig"] = ["value"]
    files = {f"{v['mountPath']}/{key}" for v in values["extraVolumeSecrets"].values() for key in secrets[v["name"]]}
    named = {values["extraArgs"].get(flag) for flag in ("cloud-config", "kubeconfig")} - {None}
    assert files == named | {cloud_config(default)[key] for key in ("cert", "key", "cacert")}


def test_egress_is_closed_only_by_rules_of_the_users(default):
    assert one(default, "NetworkPolicy")["spec"]["policyTypes"] == ["Ingress"]
    rules, peers = [{"ports": [{"port": 443}]}], [{"namespaceSelector": {"matchLabels": {"team": "monitoring"}}}]
    policy = one(render({"networkPolicy": {"egress": rules, "metricsFrom": peers}}), "NetworkPolicy")["spec"]
    assert (policy["policyTypes"], policy["egress"]) == (["Ingress", "Egress"], rules)
    assert policy["ingress"][1]["from"] == peers


def test_each_namespace_and_label_set_gets_a_flag():
    manifests = render({"namespaces": ["a", "b"], "groupSelectors": [{"x": "1", "y": "2"}, {"example.com/z": ""}]})
    label_sets = ((("x", "1"), ("y", "2")), (("example.com/z", ""),))
    assert selectors(manifests) == [Selector(name, "test", labels) for name in "ab" for labels in label_sets]
    assert [role["metadata"]["namespace"] for role in of_kind(manifests, "Role")] == ["a", "b"]
    assert grants(of_kind(manifests, "ClusterRole")) == {("", "nodes", "list"), ("", "nodes", "watch")}


@pytest.mark.parametrize("name", ["20261225", "0", "007", "1e3", "1.10", "no"])
def test_a_cluster_name_that_looks_like_something_else_stays_text(name):
    assert selectors(render({}, f"--set=clusterName={name}")) == [Selector(cluster_name=name)]


def test_the_in_tree_variables_are_set_and_the_roles_follow_the_group():
    manifests = render({"clusterAPI": {"group": "cluster.example.com", "version": "v1beta1", "defaultArch": "arm64"}})
    expected = {"CAPI_GROUP": "cluster.example.com", "CAPI_VERSION": "v1beta1", "CAPI_SCALE_ZERO_DEFAULT_ARCH": "arm64"}
    assert variables(manifests).items() >= expected.items()
    assert {group for group, resource, _ in grants(manifests) if resource == "machines"} == {"cluster.example.com"}


def test_provider_resources_can_be_narrowed_dropped_and_added():
    groups = {
        "infrastructure.cluster.x-k8s.io": ["awsclusters"],
        "bootstrap.cluster.x-k8s.io": [],
        "controlplane.cluster.x-k8s.io": [],
        "vmware.infrastructure.cluster.x-k8s.io": [],
        "example.com": ["widgets"],
    }
    granted = {grant[:2] for grant in grants(render({"rbac": {"providerResources": groups}}))}
    expected = {("infrastructure.cluster.x-k8s.io", "awsclusters"), ("example.com", "widgets")}
    assert {each for each in granted if each[0] not in ("", "cluster.x-k8s.io")} == expected


def test_aws_credentials_come_only_from_where_the_user_says(default):
    def aws(manifests):
        return {name: value for name, value in variables(manifests).items() if name.startswith("AWS_")}

    closed = {"AWS_EC2_METADATA_DISABLED": "true"}
    assert aws(default) == closed
    assert aws(render({"aws": {"useInstanceProfile": True}})) == {}
    annotations = one(render({"aws": {"roleArn": ROLE}}), "ServiceAccount")["metadata"]["annotations"]
    assert annotations == {"eks.amazonaws.com/role-arn": ROLE}
    assert aws(render({"aws": {"credentialsSecret": "keys"}})) == closed | {
        key: {"secretKeyRef": {"name": "keys", "key": key, "optional": key == "AWS_SESSION_TOKEN"}}
        for key in ("AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_SESSION_TOKEN")
    }


def test_cert_manager_fills_the_secrets_that_both_ends_mount():
    manifests = render({"tls": {"mode": "cert-manager", "validityDays": 30}})
    certificates = {each["spec"]["secretName"]: each["spec"] for each in of_kind(manifests, "Certificate")}
    issuers = {each["metadata"]["name"]: each["spec"] for each in of_kind(manifests, "Issuer")}
    (mounted,) = (volume["secret"]["secretName"] for volume in pod_spec(manifests)["volumes"] if "secret" in volume)
    server = certificates[mounted]
    client = certificates[autoscaler_values("self-managed")["extraVolumeSecrets"]["client"]["name"]]
    assert server["dnsNames"] == [cloud_config(manifests)["address"].partition(":")[0]]
    assert "server auth" in server["usages"]
    assert "client auth" in client["usages"]
    assert server["issuerRef"] == client["issuerRef"]
    authority = certificates[issuers[server["issuerRef"]["name"]]["ca"]["secretName"]]
    assert (authority["isCA"], authority["duration"]) == (True, "720h")
    assert issuers[authority["issuerRef"]["name"]] == {"selfSigned": {}}
    assert certificates.keys().isdisjoint(each["metadata"]["name"] for each in of_kind(manifests, "Secret"))


def test_optional_parts_can_be_left_out():
    off = {"enabled": False}
    values = {"networkPolicy": off, "podDisruptionBudget": off, "rbac": {"create": False}, "tls": {"mode": "insecure"}}
    manifests = render(values | {"serviceAccount": {"create": False, "name": "mine"}})
    assert sorted(each["kind"] for each in manifests) == ["Deployment", "Secret", "Service"]
    assert pod_spec(manifests)["serviceAccountName"] == "mine"
    assert "--insecure" in container(manifests)["args"]
    assert list(cloud_config(manifests)) == ["address", "grpc_timeout"]


def test_an_alert_can_be_left_out():
    def names(disabled):
        manifests = render(MONITORED | {"alerts": {"enabled": True, "disabled": disabled}})
        return [rule["alert"] for rule in one(manifests, "PrometheusRule")["spec"]["groups"][0]["rules"]]

    first, *others = names([])
    assert names(others) == [first]


def test_each_alert_links_to_a_task_page():
    def links(**alerts):
        manifests = render(MONITORED | {"alerts": {"enabled": True} | alerts})
        return [
            rule["annotations"]["runbook_url"]
            for rule in one(manifests, "PrometheusRule")["spec"]["groups"][0]["rules"]
        ]

    paths = links()
    assert [path for path in paths if not (path.startswith("docs/tasks/") and (ROOT / path).is_file())] == []
    assert links(docsURL="https://example.com/docs/") == [f"https://example.com/{path}" for path in paths]


def test_the_dashboard_s_config_map_holds_the_file(default):
    assert of_kind(default, "ConfigMap") == []
    written = one(render({"dashboard": {"enabled": True, "annotations": {"folder": 7}}}), "ConfigMap")
    assert written["data"] == {"capi-provider.json": (CHART / "dashboards/capi-provider.json").read_text()}
    metadata = written["metadata"]
    assert (metadata["labels"]["grafana_dashboard"], metadata["annotations"]) == ("1", {"folder": "7"})


def test_releases_share_no_object():
    releases = [("a", "one"), ("a", "two"), ("a.b", "one"), ("a-b", "one"), ("x" * 53, "one"), ("x" * 52 + "y", "one")]
    manifests = [
        manifest
        for release, namespace in releases
        for manifest in render(EVERYTHING | {"workloadKubeconfig": {}}, release=release, namespace=namespace)
    ]
    keys = [(each["kind"], each["metadata"].get("namespace"), each["metadata"]["name"]) for each in manifests]
    assert len(set(keys)) == len(keys)
    assert all(re.fullmatch(r"[a-z][-a-z0-9]{0,62}", name) for kind, _, name in keys if kind == "Service")


@pytest.mark.parametrize(
    ("values", "words"),
    [
        ({"clusterName": ""}, "--set clusterName=NAME"),
        ({"clusterName": "a,namespace=b"}, "clusterName"),
        ({"clusterName": 1.1}, "clusterName"),
        ({"clusterName": False}, "clusterName"),
        ({"dryrun": True}, "dryrun"),
        ({"dryRun": "false"}, "dryRun"),
        ({"namespaces": [""]}, "namespaces"),
        ({"groupSelectors": [{"clusterName": "other"}]}, "clusterName"),
        ({"groupSelectors": [{"a": "b,c=d"}]}, "groupSelectors"),
        ({"tls": {"enabled": False}}, "enabled"),
        ({"tls": {"mode": "off"}}, "tls/mode"),
        ({"tls": {"mode": "existing"}}, "set both or neither"),
        ({"tls": {"serverSecret": "mine"}}, "set both or neither"),
        ({"aws": {"roleArn": ROLE, "credentialsSecret": "keys"}}, "only one of"),
        ({"aws": {"roleArn": ROLE}, "serviceAccount": {"create": False, "name": "mine"}}, "on yours instead"),
        ({"serviceAccount": {"create": False}}, "needs serviceAccount.name"),
        ({"rbac": {"providerResources": {"*": ["*"]}}}, "propertyName"),
        ({"rbac": {"providerResources": {"": ["secrets"]}}}, "propertyName"),
        ({"networkPolicy": {"grpcFrom": []}}, "grpcFrom"),
        ({"alerts": {"enabled": True}}, "needs serviceMonitor.enabled"),
    ],
)
def test_bad_values_are_refused(values, words):
    with pytest.raises(HelmError, match=re.escape(words)):
        render(values)
