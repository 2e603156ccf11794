# Two Azure zones of batch workers, without the control plane. The Nodes' zones are westeurope-1 and -2.
# CAPZ 1.22 and later reports the size on the machine template, so the bounds are the only annotations.
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  name: batch
  namespace: default
spec:
  infrastructureRef:
    apiGroup: infrastructure.cluster.x-k8s.io
    kind: AzureCluster
    name: batch
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: AzureCluster
metadata:
  name: batch
  namespace: default
spec:
  location: westeurope
  resourceGroup: batch
  subscriptionID: 00000000-0000-0000-0000-000000000000
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta1
kind: AzureMachineTemplate
metadata:
  name: batch-workers
  namespace: default
spec:
  template:
    spec:
      vmSize: Standard_D4s_v5
      osDisk:
        osType: Linux
        diskSizeGB: 128
---
apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
kind: KubeadmConfigTemplate
metadata:
  name: batch-workers
  namespace: default
spec:
  template:
    spec:
      joinConfiguration:
        nodeRegistration:
          kubeletExtraArgs:
            - name: cloud-provider
              value: external
            - name: node-labels
              value: example.com/workload=batch
          taints:
            - key: example.com/workload
              value: batch
              effect: NoSchedule
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineDeployment
metadata:
  name: batch-1
  namespace: default
  annotations:
    cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size: "0"
    cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size: "6"
spec:
  clusterName: batch
  selector:
    matchLabels:
      cluster.x-k8s.io/deployment-name: batch-1
  template:
    metadata:
      labels:
        cluster.x-k8s.io/deployment-name: batch-1
    spec:
      clusterName: batch
      version: v1.34.3
      failureDomain: "1"
      bootstrap:
        configRef:
          apiGroup: bootstrap.cluster.x-k8s.io
          kind: KubeadmConfigTemplate
          name: batch-workers
      infrastructureRef:
        apiGroup: infrastructure.cluster.x-k8s.io
        kind: AzureMachineTemplate
        name: batch-workers
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineDeployment
metadata:
  name: batch-2
  namespace: default
  annotations:
    cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size: "0"
    cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size: "6"
spec:
  clusterName: batch
  selector:
    matchLabels:
      cluster.x-k8s.io/deployment-name: batch-2
  template:
    metadata:
      labels:
        cluster.x-k8s.io/deployment-name: batch-2
    spec:
      clusterName: batch
      version: v1.34.3
      failureDomain: "2"
      bootstrap:
        configRef:
          apiGroup: bootstrap.cluster.x-k8s.io
          kind: KubeadmConfigTemplate
          name: batch-workers
      infrastructureRef:
        apiGroup: infrastructure.cluster.x-k8s.io
        kind: AzureMachineTemplate
        name: batch-workers
