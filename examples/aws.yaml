# One AWS cluster whose workers are three groups, one per zone, each of which may shrink to zero.
# The control plane is left out. Nothing here describes a node by hand: the bounds are the only annotations.
# `replicas` belongs to the autoscaler, so it is absent; Cluster API starts a new group at its minimum.
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  name: shop
  namespace: default
spec:
  infrastructureRef:
    apiGroup: infrastructure.cluster.x-k8s.io
    kind: AWSCluster
    name: shop
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: AWSCluster
metadata:
  name: shop
  namespace: default
spec:
  region: us-east-1
  network:
    vpc:
      id: vpc-0123456789abcdef0
    subnets:
      - id: subnet-0aaaaaaaaaaaaaaaa
        availabilityZone: us-east-1a
        cidrBlock: 10.0.0.0/20
        isPublic: false
      - id: subnet-0bbbbbbbbbbbbbbbb
        availabilityZone: us-east-1b
        cidrBlock: 10.0.16.0/20
        isPublic: false
      - id: subnet-0cccccccccccccccc
        availabilityZone: us-east-1c
        cidrBlock: 10.0.32.0/20
        isPublic: false
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: AWSMachineTemplate
metadata:
  name: shop-amd64
  namespace: default
spec:
  template:
    spec:
      instanceType: m6i.xlarge
      iamInstanceProfile: shop-nodes
      rootVolume:
        size: 80
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: AWSMachineTemplate
metadata:
  name: shop-arm64
  namespace: default
spec:
  template:
    spec:
      instanceType: m7g.xlarge
      iamInstanceProfile: shop-nodes
      rootVolume:
        size: 80
---
apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
kind: KubeadmConfigTemplate
metadata:
  name: shop-workers
  namespace: default
spec:
  template:
    spec:
      joinConfiguration:
        nodeRegistration:
          name: "{{ ds.meta_data.local_hostname }}"
          kubeletExtraArgs:
            - name: cloud-provider
              value: external
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineDeployment
metadata:
  name: workers-a
  namespace: default
  annotations:
    cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size: "0"
    cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size: "10"
spec:
  clusterName: shop
  selector:
    matchLabels:
      cluster.x-k8s.io/deployment-name: workers-a
  template:
    metadata:
      labels:
        cluster.x-k8s.io/deployment-name: workers-a
    spec:
      clusterName: shop
      version: v1.34.3
      failureDomain: us-east-1a
      bootstrap:
        configRef:
          apiGroup: bootstrap.cluster.x-k8s.io
          kind: KubeadmConfigTemplate
          name: shop-workers
      infrastructureRef:
        apiGroup: infrastructure.cluster.x-k8s.io
        kind: AWSMachineTemplate
        name: shop-amd64
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineDeployment
metadata:
  name: workers-b
  namespace: default
  annotations:
    cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size: "0"
    cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size: "10"
spec:
  clusterName: shop
  selector:
    matchLabels:
      cluster.x-k8s.io/deployment-name: workers-b
  template:
    metadata:
      labels:
        cluster.x-k8s.io/deployment-name: workers-b
    spec:
      clusterName: shop
      version: v1.34.3
      failureDomain: us-east-1b
      bootstrap:
        configRef:
          apiGroup: bootstrap.cluster.x-k8s.io
          kind: KubeadmConfigTemplate
          name: shop-workers
      infrastructureRef:
        apiGroup: infrastructure.cluster.x-k8s.io
        kind: AWSMachineTemplate
        name: shop-amd64
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineDeployment
metadata:
  name: workers-c
  namespace: default
  annotations:
    cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size: "0"
    cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size: "10"
spec:
  clusterName: shop
  selector:
    matchLabels:
      cluster.x-k8s.io/deployment-name: workers-c
  template:
    metadata:
      labels:
        cluster.x-k8s.io/deployment-name: workers-c
    spec:
      clusterName: shop
      version: v1.34.3
      failureDomain: us-east-1c
      bootstrap:
        configRef:
          apiGroup: bootstrap.cluster.x-k8s.io
          kind: KubeadmConfigTemplate
          name: shop-workers
      infrastructureRef:
        apiGroup: infrastructure.cluster.x-k8s.io
        kind: AWSMachineTemplate
        name: shop-arm64
