# Two GCP zones, without the control plane. A custom machine type states its size in its name.
# CAPG reports none, so a predefined type needs the cpu and memory annotations until it has had a Node.
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  name: web
  namespace: default
spec:
  infrastructureRef:
    apiGroup: infrastructure.cluster.x-k8s.io
    kind: GCPCluster
    name: web
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: GCPCluster
metadata:
  name: web
  namespace: default
spec:
  project: example-project
  region: europe-west4
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: GCPMachineTemplate
metadata:
  name: web-workers
  namespace: default
spec:
  template:
    spec:
      instanceType: n2-custom-4-16384
      rootDeviceSize: 100
---
apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
kind: KubeadmConfigTemplate
metadata:
  name: web-workers
  namespace: default
spec:
  template:
    spec:
      joinConfiguration:
        nodeRegistration:
          kubeletExtraArgs:
            - name: cloud-provider
              value: external
            - name: kube-reserved
              value: cpu=200m,memory=1Gi
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineDeployment
metadata:
  name: web-a
  namespace: default
  annotations:
    cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size: "0"
    cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size: "6"
spec:
  clusterName: web
  selector:
    matchLabels:
      cluster.x-k8s.io/deployment-name: web-a
  template:
    metadata:
      labels:
        cluster.x-k8s.io/deployment-name: web-a
    spec:
      clusterName: web
      version: v1.34.3
      failureDomain: europe-west4-a
      bootstrap:
        configRef:
          apiGroup: bootstrap.cluster.x-k8s.io
          kind: KubeadmConfigTemplate
          name: web-workers
      infrastructureRef:
        apiGroup: infrastructure.cluster.x-k8s.io
        kind: GCPMachineTemplate
        name: web-workers
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineDeployment
metadata:
  name: web-b
  namespace: default
  annotations:
    cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size: "0"
    cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size: "6"
spec:
  clusterName: web
  selector:
    matchLabels:
      cluster.x-k8s.io/deployment-name: web-b
  template:
    metadata:
      labels:
        cluster.x-k8s.io/deployment-name: web-b
    spec:
      clusterName: web
      version: v1.34.3
      failureDomain: europe-west4-b
      bootstrap:
        configRef:
          apiGroup: bootstrap.cluster.x-k8s.io
          kind: KubeadmConfigTemplate
          name: web-workers
      infrastructureRef:
        apiGroup: infrastructure.cluster.x-k8s.io
        kind: GCPMachineTemplate
        name: web-workers
