# A spot pool from one ordinary MachineDeployment. `capi-provider render -f plain.yaml` prints what is applied:
# a spot group for each type and zone, and an on-demand group for each zone. README.md walks through its upkeep.
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineDeployment
metadata:
  name: workers
  namespace: pool
  annotations:
    cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size: "2"
    cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size: "30"
    capi-provider.cluster.x-k8s.io/spread: |
      zones: [us-east-1a, us-east-1b]
      types: [m6i.xlarge, m6a.xlarge, m7i.xlarge, m5.xlarge]
      markets: [spot, on-demand]
      keepOriginal: false  # this group never ran; leave the line out for one that has Machines
spec:
  clusterName: store
  selector:
    matchLabels:
      cluster.x-k8s.io/deployment-name: workers
  template:
    metadata:
      labels:
        cluster.x-k8s.io/deployment-name: workers
    spec:
      clusterName: store
      version: v1.33.6
      bootstrap:
        configRef:
          apiGroup: bootstrap.cluster.x-k8s.io
          kind: KubeadmConfigTemplate
          name: workers
      infrastructureRef:
        apiGroup: infrastructure.cluster.x-k8s.io
        kind: AWSMachineTemplate
        name: workers
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: AWSMachineTemplate
metadata:
  name: workers
  namespace: pool
spec:
  template:
    spec:
      instanceType: m6i.xlarge
      ami:
        id: ami-0aaaaaaaaaaaaaaaa
      iamInstanceProfile: store-nodes
      rootVolume:
        size: 80
---
apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
kind: KubeadmConfigTemplate
metadata:
  name: workers
  namespace: pool
spec:
  template:
    spec:
      joinConfiguration:
        nodeRegistration:
          name: "{{ ds.meta_data.local_hostname }}"
          kubeletExtraArgs:
            - name: cloud-provider
              value: external
            - name: node-labels
              value: example.com/team=web
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineHealthCheck
metadata:
  name: workers
  namespace: pool
spec:
  clusterName: store
  selector:
    matchLabels:
      cluster.x-k8s.io/deployment-name: workers
  checks:
    unhealthyNodeConditions:
      - {type: Ready, status: Unknown, timeoutSeconds: 300}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  name: store
  namespace: pool
spec:
  infrastructureRef:
    apiGroup: infrastructure.cluster.x-k8s.io
    kind: AWSCluster
    name: store
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: AWSCluster
metadata:
  name: store
  namespace: pool
spec:
  region: us-east-1
  network:
    vpc:
      id: vpc-0123456789abcdef0
    subnets:
      - {id: subnet-0aaaaaaaaaaaaaaaa, availabilityZone: us-east-1a, isPublic: false}
      - {id: subnet-0bbbbbbbbbbbbbbbb, availabilityZone: us-east-1b, isPublic: false}
      - {id: subnet-0cccccccccccccccc, availabilityZone: us-east-1c, isPublic: false}
