# The pool of plain.yaml, as one topology entry. The class takes the type, the market, the image and a label as variables.
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  name: depot
  namespace: pool
spec:
  topology:
    classRef:
      name: pooled
    version: v1.33.6
    workers:
      machineDeployments:
        - name: workers
          class: worker
          metadata:
            annotations:
              cluster.x-k8s.io/cluster-api-autoscaler-node-group-min-size: "2"
              cluster.x-k8s.io/cluster-api-autoscaler-node-group-max-size: "30"
              capi-provider.cluster.x-k8s.io/spread: |
                zones: [us-east-1a, us-east-1b]
                types: [m6i.xlarge, m6a.xlarge, m7i.xlarge, m5.xlarge]
                markets: [spot, on-demand]
                typeVariable: workerType
                spotVariable: spot
                keepOriginal: false  # this entry never ran; leave the line out for one that has Machines
          variables:
            overrides:
              - name: image
                value: ami-0aaaaaaaaaaaaaaaa
              - name: nodeLabels
                value: example.com/team=web
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: ClusterClass
metadata:
  name: pooled
  namespace: pool
spec:
  infrastructure:
    templateRef: {apiVersion: infrastructure.cluster.x-k8s.io/v1beta2, kind: AWSClusterTemplate, name: pooled}
  controlPlane:
    templateRef: {apiVersion: controlplane.cluster.x-k8s.io/v1beta2, kind: KubeadmControlPlaneTemplate, name: pooled}
    machineInfrastructure:
      templateRef: {apiVersion: infrastructure.cluster.x-k8s.io/v1beta2, kind: AWSMachineTemplate, name: pooled}
  workers:
    machineDeployments:
      - class: worker
        bootstrap:
          templateRef: {apiVersion: bootstrap.cluster.x-k8s.io/v1beta2, kind: KubeadmConfigTemplate, name: pooled}
        infrastructure:
          templateRef: {apiVersion: infrastructure.cluster.x-k8s.io/v1beta2, kind: AWSMachineTemplate, name: pooled}
        healthCheck:
          checks:
            unhealthyNodeConditions:
              - {type: Ready, status: Unknown, timeoutSeconds: 300}
  variables:
    - name: workerType
      required: false
      schema:
        openAPIV3Schema: {type: string, default: m6i.large}
    - name: spot
      required: false
      schema:
        openAPIV3Schema: {type: boolean, default: false}
    - name: image
      required: false
      schema:
        openAPIV3Schema: {type: string, default: ami-0123456789abcdef0}
    - name: nodeLabels
      required: false
      schema:
        openAPIV3Schema: {type: string, default: example.com/team=none}
  patches:
    - name: machine
      definitions:
        - selector:
            apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
            kind: AWSMachineTemplate
            matchResources:
              machineDeploymentClass: {names: [worker]}
          jsonPatches:
            - {op: replace, path: /spec/template/spec/instanceType, valueFrom: {variable: workerType}}
            - {op: replace, path: /spec/template/spec/ami/id, valueFrom: {variable: image}}
    - name: spot
      enabledIf: "{{ if .spot }}true{{ end }}"
      definitions:
        - selector:
            apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
            kind: AWSMachineTemplate
            matchResources:
              machineDeploymentClass: {names: [worker]}
          jsonPatches:
            - {op: add, path: /spec/template/spec/spotMarketOptions, value: {}}
    - name: labels
      definitions:
        - selector:
            apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
            kind: KubeadmConfigTemplate
            matchResources:
              machineDeploymentClass: {names: [worker]}
          jsonPatches:
            - op: add
              path: /spec/template/spec/joinConfiguration/nodeRegistration/kubeletExtraArgs/-
              valueFrom:
                template: "{name: node-labels, value: {{ .nodeLabels | quote }}}"
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: AWSClusterTemplate
metadata:
  name: pooled
  namespace: pool
spec:
  template:
    spec:
      region: us-east-1
---
apiVersion: controlplane.cluster.x-k8s.io/v1beta2
kind: KubeadmControlPlaneTemplate
metadata:
  name: pooled
  namespace: pool
spec:
  template:
    spec:
      kubeadmConfigSpec:
        format: cloud-config
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: AWSMachineTemplate
metadata:
  name: pooled
  namespace: pool
spec:
  template:
    spec:
      instanceType: m6i.large
      ami:
        id: ami-0123456789abcdef0
      iamInstanceProfile: depot-nodes
      rootVolume:
        size: 80
---
apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
kind: KubeadmConfigTemplate
metadata:
  name: pooled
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
