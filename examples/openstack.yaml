# Two OpenStack zones, without the control plane. The flavor's size is annotated, since CAPO reports it only
# with its feature gate AutoScaleFromZero.
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  name: lab
  namespace: default
spec:
  infrastructureRef:
    apiGroup: infrastructure.cluster.x-k8s.io
    kind: OpenStackCluster
    name: lab
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: OpenStackCluster
metadata:
  name: lab
  namespace: default
spec:
  identityRef:
    name: lab-credentials
    cloudName: openstack
    region: RegionOne
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: OpenStackMachineTemplate
metadata:
  name: lab-workers
  namespace: default
spec:
  template:
    spec:
      flavor:
        filter:
          name: m1.large
      image:
        filter:
          name: ubuntu-kube-v1.34.3
      rootVolume:
        sizeGiB: 50
---
apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
kind: KubeadmConfigTemplate
metadata:
  name: lab-workers
  namespace: default
spec:
  template:
    spec:
      joinConfiguration:
        nodeRegistration:
          kubeletExtraArgs:
            - name: cloud-provider
              value: external
            - name: max-pods
              value: "64"
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineDeployment
metadata:
  name: lab-az1
  namespace: default
  annotations:
    cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size: "0"
    cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size: "6"
    capacity.cluster-autoscaler.kubernetes.io/cpu: "4"
    capacity.cluster-autoscaler.kubernetes.io/memory: 8Gi
spec:
  clusterName: lab
  selector:
    matchLabels:
      cluster.x-k8s.io/deployment-name: lab-az1
  template:
    metadata:
      labels:
        cluster.x-k8s.io/deployment-name: lab-az1
    spec:
      clusterName: lab
      version: v1.34.3
      failureDomain: az1
      bootstrap:
        configRef:
          apiGroup: bootstrap.cluster.x-k8s.io
          kind: KubeadmConfigTemplate
          name: lab-workers
      infrastructureRef:
        apiGroup: infrastructure.cluster.x-k8s.io
        kind: OpenStackMachineTemplate
        name: lab-workers
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineDeployment
metadata:
  name: lab-az2
  namespace: default
  annotations:
    cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size: "0"
    cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size: "6"
    capacity.cluster-autoscaler.kubernetes.io/cpu: "4"
    capacity.cluster-autoscaler.kubernetes.io/memory: 8Gi
spec:
  clusterName: lab
  selector:
    matchLabels:
      cluster.x-k8s.io/deployment-name: lab-az2
  template:
    metadata:
      labels:
        cluster.x-k8s.io/deployment-name: lab-az2
    spec:
      clusterName: lab
      version: v1.34.3
      failureDomain: az2
      bootstrap:
        configRef:
          apiGroup: bootstrap.cluster.x-k8s.io
          kind: KubeadmConfigTemplate
          name: lab-workers
      infrastructureRef:
        apiGroup: infrastructure.cluster.x-k8s.io
        kind: OpenStackMachineTemplate
        name: lab-workers
