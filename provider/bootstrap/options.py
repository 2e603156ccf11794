"""The kubelet's flags and configuration fields, with their types. The parsers raise ValueError where it would exit."""

import re
from enum import Enum
from typing import Any

from provider.bootstrap.values import duration, is_set_on_host, split_pairs
from provider.model.labels import parse_taint


class Type(Enum):
    BOOLEAN = "true or false, without quotes"
    INTEGER = "a whole number, without quotes"
    DURATION = "a duration with a unit, such as 30s"
    TEXT = "a string; quote it"
    LIST = "a list of strings"
    MAP = "a map of strings; quote each number"
    GATES = "a map of true or false, without quotes"
    OBJECT = "a map"
    OBJECTS = "a list of maps"


# A word is `flag=field`, `flag=` for a flag with no field of its own, or the name of a field with no flag.
_OPTIONS = {
    Type.BOOLEAN: """
        anonymous-auth= authentication-token-webhook= cgroups-per-qos=cgroupsPerQOS cpu-cfs-quota=cpuCFSQuota
        contention-profiling=enableContentionProfiling enable-controller-attach-detach=enableControllerAttachDetach
        enable-debugging-handlers=enableDebuggingHandlers enable-load-reader= enable-server=enableServer
        exit-on-lock-contention= experimental-allocatable-ignore-eviction= fail-cgroupv1=failCgroupV1
        fail-swap-on=failSwapOn kernel-memcg-notification=kernelMemcgNotification log-cadvisor-usage=
        local-storage-capacity-isolation=localStorageCapacityIsolation log-json-split-stream= log-text-split-stream=
        make-iptables-util-chains=makeIPTablesUtilChains protect-kernel-defaults=protectKernelDefaults
        register-node=registerNode rotate-certificates=rotateCertificates rotate-server-certificates=serverTLSBootstrap
        runonce=runOnce seccomp-default=seccompDefault serialize-image-pulls=serializeImagePulls
        storage-driver-secure= windows-service= enableDebugFlagsHandler enableProfilingHandler enableSystemLogHandler
        enableSystemLogQuery mergeDefaultEvictionSettings singleProcessOOMKill""",
    Type.INTEGER: """
        application-metrics-count-limit= container-log-max-files=containerLogMaxFiles event-burst=eventBurst
        event-qps=eventRecordQPS eviction-max-pod-grace-period=evictionMaxPodGracePeriod healthz-port=healthzPort
        image-gc-high-threshold=imageGCHighThresholdPercent image-gc-low-threshold=imageGCLowThresholdPercent
        kube-api-burst=kubeAPIBurst kube-api-qps=kubeAPIQPS max-open-files=maxOpenFiles max-pods=maxPods
        maximum-dead-containers= maximum-dead-containers-per-container= node-status-max-images=nodeStatusMaxImages
        oom-score-adj=oomScoreAdj pod-max-pids=podPidsLimit pods-per-core=podsPerCore port=port
        read-only-port=readOnlyPort registry-burst=registryBurst registry-qps=registryPullQPS v=
        containerLogMaxWorkers maxParallelImagePulls nodeLeaseDurationSeconds""",
    Type.DURATION: """
        authentication-token-webhook-cache-ttl= authorization-webhook-cache-authorized-ttl=
        authorization-webhook-cache-unauthorized-ttl= cpu-cfs-quota-period=cpuCFSQuotaPeriod
        cpu-manager-reconcile-period=cpuManagerReconcilePeriod file-check-frequency=fileCheckFrequency
        eviction-pressure-transition-period=evictionPressureTransitionPeriod global-housekeeping-interval=
        housekeeping-interval= http-check-frequency=httpCheckFrequency log-flush-frequency=
        minimum-container-ttl-duration= minimum-image-ttl-duration=imageMinimumGCAge sync-frequency=syncFrequency
        node-status-update-frequency=nodeStatusUpdateFrequency runtime-request-timeout=runtimeRequestTimeout
        storage-driver-buffer-duration= streaming-connection-idle-timeout=streamingConnectionIdleTimeout
        volume-stats-agg-period=volumeStatsAggPeriod containerLogMonitorInterval imageMaximumGCAge
        nodeStatusReportFrequency shutdownGracePeriod shutdownGracePeriodCriticalPods""",
    Type.TEXT: """
        address=address authorization-mode= boot-id-file= bootstrap-kubeconfig= cert-dir= cgroup-driver=cgroupDriver
        cgroup-root=cgroupRoot client-ca-file= cloud-provider= cluster-domain=clusterDomain config= config-dir=
        container-hints= container-log-max-size=containerLogMaxSize container-runtime-endpoint=containerRuntimeEndpoint
        containerd= containerd-namespace= cpu-manager-policy=cpuManagerPolicy cpu-manager-policy-options=
        event-storage-age-limit= event-storage-event-limit= experimental-mounter-path= hairpin-mode=hairpinMode
        healthz-bind-address=healthzBindAddress hostname-override= image-credential-provider-bin-dir=
        image-credential-provider-config= image-service-endpoint=imageServiceEndpoint kube-api-content-type=contentType
        kube-reserved-cgroup=kubeReservedCgroup kubeconfig= kubelet-cgroups=kubeletCgroups lock-file=
        log-json-info-buffer-size= log-text-info-buffer-size= logging-format= machine-id-file= manifest-url=staticPodURL
        manifest-url-header= memory-manager-policy=memoryManagerPolicy node-ip= node-labels= pod-cidr=podCIDR
        pod-manifest-path=staticPodPath provider-id=providerID reserved-cpus=reservedSystemCPUs resolv-conf=resolvConf
        root-dir= runtime-cgroups= storage-driver-db= storage-driver-host= storage-driver-password=
        storage-driver-table= storage-driver-user= system-cgroups=systemCgroups tls-cert-file=tlsCertFile
        system-reserved-cgroup=systemReservedCgroup tls-min-version=tlsMinVersion tls-private-key-file=tlsPrivateKeyFile
        topology-manager-policy=topologyManagerPolicy topology-manager-scope=topologyManagerScope vmodule=
        volume-plugin-dir=volumePluginDir windows-priorityclass= podLogsDir""",
    Type.LIST: """
        allowed-unsafe-sysctls=allowedUnsafeSysctls cluster-dns=clusterDNS tls-cipher-suites=tlsCipherSuites
        enforce-node-allocatable=enforceNodeAllocatable""",
    Type.MAP: """
        eviction-hard=evictionHard eviction-minimum-reclaim=evictionMinimumReclaim eviction-soft=evictionSoft
        eviction-soft-grace-period=evictionSoftGracePeriod kube-reserved=kubeReserved qos-reserved=qosReserved
        system-reserved=systemReserved topology-manager-policy-options=topologyManagerPolicyOptions
        cpuManagerPolicyOptions""",
    Type.GATES: "feature-gates=featureGates",
    Type.OBJECT: "authentication authorization crashLoopBackOff logging memorySwap tracing userNamespaces",
    Type.OBJECTS: """
        register-with-taints=registerWithTaints reserved-memory=reservedMemory shutdownGracePeriodByPodPriority""",
}
_WORDS = [(kind, *word.partition("=")) for kind, words in _OPTIONS.items() for word in words.split()]
FLAGS = {name: (field or name, kind) for kind, name, is_flag, field in _WORDS if is_flag}
"""By flag: the field that it sets, or its own name if there is none, and its type."""
FIELDS = {field if is_flag else name: kind for kind, name, is_flag, field in _WORDS if field or not is_flag}

_REMOVED = {
    23: """cni-bin-dir cni-cache-dir cni-conf-dir docker-endpoint dynamic-config-dir image-pull-progress-deadline
        network-plugin network-plugin-mtu non-masquerade-cidr seccomp-profile-root""",
    25: """add-dir-header alsologtostderr experimental-kernel-memcg-notification log-backtrace-at log-dir log-file
        log-file-max-size logtostderr one-output skip-headers skip-log-headers stderrthreshold""",
    26: "container-runtime master-service-namespace",
    29: "azure-container-registry-config",
    30: "iptables-drop-bit iptables-masquerade-bit keep-terminated-pod-volumes",
    33: "cloud-config register-schedulable",
    34: "pod-infra-container-image",
}
REMOVED_FLAGS = {flag: minor for minor, flags in _REMOVED.items() for flag in flags.split()}
"""By flag: the last minor version of Kubernetes that may have it."""

_BOOLEANS = dict.fromkeys(("1", "t", "T", "true", "True", "TRUE"), True)
_BOOLEANS |= dict.fromkeys(("0", "f", "F", "false", "False", "FALSE"), False)


def parse_flag(name: str, text: str) -> Any:
    """The flag's value as the configuration file would hold it. What the host fills in stays text."""
    kind = FLAGS[name][1]
    if name == "register-with-taints":
        return _taints(text)
    if name == "reserved-memory":
        return _memory_reservations(text)
    if kind is Type.LIST:
        return text.split(",") if text else []
    if kind in (Type.MAP, Type.GATES):
        pairs = _pairs(text, "<" if name in ("eviction-hard", "eviction-soft") else "=")
        return pairs if kind is Type.MAP else {gate: _boolean(value) for gate, value in pairs.items()}
    if kind is Type.BOOLEAN:
        return _boolean(text)
    if kind is Type.INTEGER and not is_set_on_host(text):
        return _integer(text)
    if kind is Type.DURATION and not is_set_on_host(text):
        duration(text)
    return text


def check_type(field: str, value: Any) -> None:
    """Checks a value of the configuration file. The kubelet decodes it into Go's types, and converts nothing."""
    kind = FIELDS[field]
    if not (is_set_on_host(value) or _has_type(value, kind)):
        raise ValueError(f"{str(value)[:80]!r} must be {kind.value}")
    if kind is Type.DURATION and not is_set_on_host(value):
        duration(value)


def _has_type(value: Any, kind: Type) -> bool:
    match kind:
        case Type.BOOLEAN:
            return isinstance(value, bool)
        case Type.INTEGER:
            return type(value) in (int, float) and value == int(value)
        case Type.TEXT | Type.DURATION:
            return isinstance(value, str)
        case Type.OBJECT:
            return isinstance(value, dict)
        case Type.LIST | Type.OBJECTS:
            return isinstance(value, list) and _all_are(value, str if kind is Type.LIST else dict)
        case Type.MAP | Type.GATES:
            return isinstance(value, dict) and _all_are(value.values(), str if kind is Type.MAP else bool)


def _all_are(items: Any, wanted: type) -> bool:
    return all(item is None or isinstance(item, wanted) or is_set_on_host(item) for item in items)


def _boolean(text: str) -> bool | str:
    if text not in _BOOLEANS and not is_set_on_host(text):
        raise ValueError(f"{text!r} is neither true nor false")
    return _BOOLEANS.get(text, text)


def _integer(text: str) -> int:
    """Parses a number as Go does, so a leading 0 means octal."""
    if not re.fullmatch(r"[-+]?(0[0-7]{0,20}|[1-9][0-9]{0,18}|0[xX][0-9a-fA-F]{1,16})", text):
        raise ValueError(f"{text!r} is not a whole number")
    return int(text, 8 if re.match(r"[-+]?0[0-7]", text) else 0)


def _pairs(text: str, separator: str) -> dict[str, str]:
    items = [item for item in text.split(",") if item]
    for item in items:
        if not (separator in item or is_set_on_host(item)):
            raise ValueError(f"{item!r} is not of the form NAME{separator}VALUE")
    return split_pairs(items, separator)


def _taints(text: str) -> list[Any]:
    """An item that ends in `-` asks to remove a taint, which the kubelet accepts and ignores."""
    taints: dict[object, Any] = {}
    for item in text.split(",") if text else ():
        if is_set_on_host(item):
            taints[item] = item
        elif not item.endswith("-"):
            taint = parse_taint(item)
            if (taint.key, taint.effect) in taints:
                raise ValueError(f"it has the taint {taint.key}:{taint.effect} twice")
            taints[taint.key, taint.effect] = {"key": taint.key, "value": taint.value, "effect": taint.effect}
    return list(taints.values())


def _memory_reservations(text: str) -> list[Any]:
    reservations: list[Any] = []
    for item in filter(None, text.split(";")):
        node, found, limits = item.partition(":")
        if is_set_on_host(item):
            reservations.append(item)
        elif found and node.strip().isdecimal():
            reservations.append({"limits": _pairs(limits, "=")})
        else:
            raise ValueError(f"{item!r} is not of the form NUMA_NODE:memory=AMOUNT")
    return reservations
