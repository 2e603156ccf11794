# Values for the upstream cluster-autoscaler chart, in a management cluster.
# Install it in capi-provider's namespace, set extraVolumeSecrets.workload.name to the Secret with the workload
# cluster's kubeconfig, and set image.tag to a release of the workload cluster's minor version.
cloudProvider: externalgrpc

# The chart renders no Deployment without it. It sets no flag: discovery is capi-provider's.
autoDiscovery:
  clusterName: unused

# capi-provider's NetworkPolicy admits pods with this label.
additionalLabels:
  capi-provider.cluster.x-k8s.io/client: "true"

extraArgs:
  # The chart ignores cloudConfigPath for this provider.
  cloud-config: /etc/capi-provider/config/cloud-config.yaml
  # By default the autoscaler prefers its copy of a Node that is long gone to the group's current template.
  node-info-cache-expire-time: 1m
  # The chart ignores clusterAPIMode for this provider.
  kubeconfig: /etc/capi-provider/workload/value
  # Its lease and status go into the workload cluster, which may lack the release's namespace. The later flag wins.
  namespace: kube-system

# The names are those of a release called capi-provider. Any other release prints its own when installed.
extraVolumeSecrets:
  cloud-config:
    name: capi-provider-cloud-config
    mountPath: /etc/capi-provider/config
  client:
    name: capi-provider-client
    mountPath: /etc/capi-provider/client
  workload:
    name: CLUSTER-kubeconfig
    mountPath: /etc/capi-provider/workload

# It asks nothing of the management cluster's API server.
rbac:
  create: false
  serviceAccount:
    create: false
