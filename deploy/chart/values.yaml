# The Cluster whose groups are scaled. Required. Quote a name that YAML would read as a number.
clusterName: ""

# Where its Cluster API objects are. With none named, all namespaces are watched under a ClusterRole.
namespaces: []

# Label sets, such as [{team: data}]. A group must carry every label of one set. With none, every annotated group.
groupSelectors: []

# Log each write instead of making it. The roles then allow no change to Cluster API's objects, to Nodes or to pods.
dryRun: false

# info, warning or error.
logLevel: info

# More flags for `capi-provider serve`, each as --name=value.
extraArgs: []

# How long a Machine may have an instance and no Node before it counts as not joining. Empty means the server's 10m.
joinTimeout: ""

# Moves nodes to cheaper groups and out of vacated ones, for the groups whose annotations ask for it.
moves:
  # Lets the server list the workload cluster's pods, budgets, workloads and volumes, and tells it the bundled
  # autoscaler's flags for scale-down. Pods' specs may hold secrets, so this is off unless you ask.
  enabled: false
  # The server's --replace-after, --replace-timeout and --max-replacements. Unset means 15m, 30m and 1.
  replaceAfter: ""
  replaceTimeout: ""
  maxReplacements: null

# Runs cluster-autoscaler in the same pod, over a Unix socket. `tls` and `networkPolicy.grpcFrom` then have no effect.
# The cluster that runs the pod needs Kubernetes 1.29 or newer.
autoscaler:
  enabled: false
  image:
    repository: registry.k8s.io/autoscaling/cluster-autoscaler
    # Required: a release of the workload cluster's minor version, such as v1.35.0.
    tag: ""
    digest: ""
    pullPolicy: IfNotPresent
  # Flags, such as {expander: price}; a list as the value repeats the flag. Or a list: [--expander=price].
  # They replace the defaults in templates/_autoscaler.tpl, except that balancing-ignore-label adds to them.
  extraArgs: null
  # Writes the priority expander's ConfigMap, and makes `priority,price` the default expander. To prefer spot:
  # {20: ['-spot(-[a-z0-9]{5})?$'], 10: ['.*']}
  expanderPriorities: null
  # Names of expanders that only your own build has. Any other unknown name is refused.
  customExpanders: []
  extraEnv: []
  # More rules for its ClusterRole, for flags that make it read other kinds.
  extraRules: []
  # No limit, since its memory grows with the cluster's pods.
  resources:
    requests:
      cpu: 100m
      memory: 300Mi

# How long the autoscaler waits for a call. Its own 5s leave no time to wait out an API server that answers 429.
grpcTimeout: 20s

# In a management cluster: the Secret, in the release's namespace, with the workload cluster's kubeconfig.
workloadKubeconfig:
  secretName: ""
  # For EKS, relative: the token in value expires, and the autoscaler does not read that file again.
  key: value

# In a workload cluster: the same, with the management cluster's. A cluster that manages itself needs neither.
managementKubeconfig:
  secretName: ""
  key: value

clusterAPI:
  # CAPI_GROUP. The roles follow it.
  group: cluster.x-k8s.io
  # CAPI_VERSION. Empty means the version that the API server prefers.
  version: ""
  # CAPI_SCALE_ZERO_DEFAULT_ARCH: for a group whose architecture nothing else tells.
  defaultArch: amd64

image:
  # No image is published: build the Dockerfile, push it, and name it here.
  repository: capi-provider
  # Empty means the chart's appVersion.
  tag: ""
  # sha256:..., used instead of the tag.
  digest: ""
  pullPolicy: IfNotPresent
  # Names of Secrets.
  pullSecrets: []

tls:
  # chart:        Helm makes the certificates once and keeps them. Not for tools that only run `helm template`.
  # cert-manager: cert-manager makes them, from a CA of this release's own.
  # existing:     you supply serverSecret.
  # insecure:     no TLS. Whoever can connect can delete machines.
  mode: chart
  # For chart and cert-manager. Long, because the autoscaler reads its certificate only when it starts.
  validityDays: 3650
  # For existing: a Secret with tls.crt, tls.key, and as ca.crt the CA of the autoscaler's certificate.
  serverSecret: ""

# Optional. Without credentials, all that the manifests tell still works.
aws:
  # IRSA: the role to assume.
  roleArn: ""
  # Or a Secret with AWS_ACCESS_KEY_ID, AWS_SECRET_ACCESS_KEY and, if needed, AWS_SESSION_TOKEN.
  credentialsSecret: ""
  # Or the role of the node that the pod runs on.
  useInstanceProfile: false

serviceAccount:
  create: true
  # Empty means the release's full name.
  name: ""
  annotations: {}

rbac:
  create: true
  # What may be listed and watched, by API group. A group can refer to any provider's kind, hence "*".
  # Name the resources to narrow it, set a group to [] to drop it, or add the group of another provider.
  providerResources:
    infrastructure.cluster.x-k8s.io: ["*"]
    vmware.infrastructure.cluster.x-k8s.io: ["*"]
    bootstrap.cluster.x-k8s.io: ["*"]
    controlplane.cluster.x-k8s.io: [awsmanagedcontrolplanes, rosacontrolplanes]
  # KubeadmConfigs hold join tokens, and only MachinePools refer to them. With false, the bootstrap group's "*" stands
  # for the other kinds that the server understands. Unset means false with autoscaler.enabled.
  kubeadmConfigs: null
  # What the bundled autoscaler needs for ProvisioningRequests and CapacityBuffers. Its flags still turn them on.
  capacityRequests: false

networkPolicy:
  enabled: true
  # Who may call gRPC. The files in deploy/autoscaler put this label on the autoscaler's pod.
  grpcFrom:
    - podSelector:
        matchLabels:
          capi-provider.cluster.x-k8s.io/client: "true"
  # Who may read /metrics. Empty means anyone.
  metricsFrom: []
  # Egress rules. Empty leaves egress open, since the addresses of the API servers and of AWS are not known here.
  egress: []

# Both need the Prometheus Operator's CRDs. `labels` are what your Prometheus selects them by.
serviceMonitor:
  enabled: false
  interval: 30s
  labels: {}
alerts:
  enabled: false
  labels: {}
  # Names of alerts to leave out.
  disabled: []
  # Where your copy of this project's docs/ folder can be read, such as https://git.example.com/x/blob/main/docs.
  # Each alert's runbook_url is a page under it. The default gives the page's path in the repository.
  docsURL: docs

# dashboards/capi-provider.json in a ConfigMap, for Grafana's sidecar. One release is enough: it shows them all.
dashboard:
  enabled: false
  # What the sidecar selects ConfigMaps by.
  labels:
    grafana_dashboard: "1"
  annotations: {}

# Unset means 2, or 1 with autoscaler.enabled, where further replicas wait for the lease.
replicas: null

podDisruptionBudget:
  enabled: true

# The requests fit a small cluster, and the limit 5,000 nodes: see docs/performance.md. No CPU limit, since throttling
# lengthens the autoscaler's loop.
resources:
  requests:
    cpu: 50m
    memory: 128Mi
  limits:
    memory: 512Mi

# While no replica runs, the autoscaler cannot add a node for one. So they come first, and may use the control plane.
priorityClassName: system-cluster-critical
tolerations:
  - key: node-role.kubernetes.io/control-plane
    operator: Exists
    effect: NoSchedule
nodeSelector: {}
affinity: {}
# Empty means over nodes and zones, as far as possible.
topologySpreadConstraints: []

podLabels: {}
podAnnotations: {}

# Set runAsUser, runAsGroup and fsGroup to null where the platform assigns them.
podSecurityContext:
  runAsNonRoot: true
  runAsUser: 65532
  runAsGroup: 65532
  fsGroup: 65532
  seccompProfile:
    type: RuntimeDefault

# More environment variables, as in a container's `env`: HTTPS_PROXY and NO_PROXY, say.
extraEnv: []

# More volumes for the pod, and mounts for both of its containers: a private CA, say.
extraVolumes: []
extraVolumeMounts: []

# More objects for the release, each a map or a YAML text. They are rendered as templates.
extraObjects: []

# For a cluster whose pod network needs nodes that do not exist yet. The pod then takes its ports, 8085 to 8087, on the
# node, and the NetworkPolicy no longer protects them.
hostNetwork: false
# As in a pod's spec. Empty means Kubernetes' default.
dnsPolicy: ""
dnsConfig: {}
