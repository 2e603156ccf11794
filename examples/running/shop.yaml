# A running cluster of two Nodes, cut down from what `kubectl get -o yaml` would print:
#   capi-provider why --nodes -f examples/running
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata: {name: shop, namespace: default}
spec:
  infrastructureRef: {apiGroup: infrastructure.cluster.x-k8s.io, kind: AWSCluster, name: shop}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: AWSCluster
metadata: {name: shop, namespace: default}
spec: {region: us-east-1}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: AWSMachineTemplate
metadata: {name: workers, namespace: default}
spec:
  template:
    spec: {instanceType: m6i.xlarge}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineSet
metadata:
  name: workers
  namespace: default
  uid: workers
  annotations:
    cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size: "0"
    cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size: "10"
spec:
  clusterName: shop
  replicas: 2
  template:
    spec:
      clusterName: shop
      failureDomain: us-east-1a
      bootstrap: {dataSecretName: workers}
      infrastructureRef: {apiGroup: infrastructure.cluster.x-k8s.io, kind: AWSMachineTemplate, name: workers}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: Machine
metadata:
  name: workers-a
  namespace: default
  ownerReferences: [{apiVersion: cluster.x-k8s.io/v1beta2, kind: MachineSet, name: workers, uid: workers, controller: true}]
spec: {clusterName: shop, providerID: "aws:///us-east-1a/i-0a"}
status: {phase: Running, nodeRef: {name: ip-10-0-3-17}}
---
apiVersion: v1
kind: Node
metadata: {name: ip-10-0-3-17, creationTimestamp: "2026-01-05T09:00:00Z"}
spec: {providerID: "aws:///us-east-1a/i-0a"}
status:
  capacity: {cpu: "4", memory: 15409Mi, pods: "110"}
  allocatable: {cpu: "4", memory: 15309Mi, pods: "110"}
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: Machine
metadata:
  name: workers-b
  namespace: default
  ownerReferences: [{apiVersion: cluster.x-k8s.io/v1beta2, kind: MachineSet, name: workers, uid: workers, controller: true}]
spec: {clusterName: shop, providerID: "aws:///us-east-1a/i-0b"}
status: {phase: Running, nodeRef: {name: ip-10-0-3-42}}
---
apiVersion: v1
kind: Node
metadata: {name: ip-10-0-3-42, creationTimestamp: "2026-01-05T09:00:00Z"}
spec: {providerID: "aws:///us-east-1a/i-0b"}
status:
  capacity: {cpu: "4", memory: 15409Mi, pods: "110"}
  allocatable: {cpu: "4", memory: 15309Mi, pods: "110"}
  conditions: [{type: Ready, status: "True"}]
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: cache, namespace: shop, uid: cache}
spec: {replicas: 1}
---
apiVersion: v1
kind: Pod
metadata:
  name: cache-0
  namespace: shop
  ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: cache, uid: cache, controller: true}]
spec:
  nodeName: ip-10-0-3-17
  containers: [{name: cache, image: registry.example/shop/cache, resources: {requests: {cpu: 500m, memory: 1Gi}}}]
  volumes: [{name: scratch, emptyDir: {}}]
status: {phase: Running}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: db, namespace: shop, uid: db}
spec: {replicas: 1}
---
apiVersion: v1
kind: Pod
metadata:
  name: db-0
  namespace: shop
  ownerReferences: [{apiVersion: apps/v1, kind: StatefulSet, name: db, uid: db, controller: true}]
spec:
  nodeName: ip-10-0-3-42
  containers: [{name: db, image: registry.example/shop/db, resources: {requests: {cpu: "3", memory: 8Gi}}}]
status: {phase: Running}
