{{/* rbac.providerResources as JSON, with or without KubeadmConfigs. RBAC has no "all but", so the others are named. */}}
{{- define "capi-provider.providerResources" -}}
{{- $groups := deepCopy .Values.rbac.providerResources -}}
{{- $bootstrap := get $groups "bootstrap.cluster.x-k8s.io" | default list -}}
{{- $wanted := .Values.rbac.kubeadmConfigs -}}
{{- if has "*" $bootstrap -}}
  {{- if kindIs "bool" $wanted | ternary (not $wanted) (include "capi-provider.onePod" .) -}}
    {{- $bootstrap = concat (without $bootstrap "*") (include "capi-provider.bootstrapWithoutTokens" . | fromYamlArray) | uniq -}}
  {{- end -}}
{{- else if $wanted -}}
  {{- $bootstrap = append $bootstrap "kubeadmconfigs" | uniq -}}
{{- end -}}
{{- toJson (set $groups "bootstrap.cluster.x-k8s.io" $bootstrap) -}}
{{- end -}}

{{- define "capi-provider.bootstrapWithoutTokens" -}}
- kubeadmconfigtemplates
- eksconfigs
- eksconfigtemplates
- nodeadmconfigs
- nodeadmconfigtemplates
- rke2configs
- rke2configtemplates
- kthreesconfigs
- kthreesconfigtemplates
- k0sworkerconfigs
- k0sworkerconfigtemplates
- talosconfigtemplates
{{- end -}}

{{- define "capi-provider.rules" -}}
{{- $group := .Values.clusterAPI.group -}}
- apiGroups: [{{ quote $group }}]
  resources: [clusters, machinedeployments, machinesets, machinepools, machines]
  verbs: [get, list, watch]
{{- range $provider, $resources := include "capi-provider.providerResources" . | fromJson }}
{{- with $resources }}
- apiGroups: [{{ quote $provider }}]
  resources: {{ toJson . }}
  verbs: [list, watch]
{{- end }}
{{- end }}
{{- if not .Values.dryRun }}
# /scale passes no webhook, and is what Rancher listens to.
- apiGroups: [{{ quote $group }}]
  resources: [machinedeployments/scale, machinesets/scale, machinepools/scale]
  verbs: [patch]
# In a removal, replicas and the `removing` annotation change in one write.
- apiGroups: [{{ quote $group }}]
  resources: [machinedeployments, machinesets, machinepools]
  verbs: [patch]
- apiGroups: [{{ quote $group }}]
  resources: [machines]
  verbs: [patch, delete]
- apiGroups: [""]
  resources: [events]
  verbs: [create]
{{- end }}
{{- end -}}

{{- define "capi-provider.nodeRules" -}}
- apiGroups: [""]
  resources: [nodes]
  verbs: [list, watch]
{{- if (.Values.moves).enabled }}
# Before a move, the server works out whether the old Node could be drained and where its pods would fit.
- apiGroups: [""]
  resources: [namespaces, persistentvolumeclaims, persistentvolumes, pods, replicationcontrollers]
  verbs: [list]
- apiGroups: [apps]
  resources: [daemonsets, replicasets, statefulsets]
  verbs: [list]
- apiGroups: [batch]
  resources: [jobs]
  verbs: [list]
- apiGroups: [policy]
  resources: [poddisruptionbudgets]
  verbs: [list]
- apiGroups: [storage.k8s.io]
  resources: [csinodes, storageclasses]
  verbs: [list]
{{- end }}
{{- end -}}

{{- if .Values.rbac.create }}
{{- if not (.Values.managementKubeconfig).secretName }}
{{- range .Values.namespaces | default (list "") }}
{{- include "capi-provider.grant" (dict "root" $ "rules" "capi-provider.rules" "suffix" "" "namespace" (include "capi-provider.text" .)) }}
{{- end }}
{{- end }}
{{- if not .Values.workloadKubeconfig.secretName }}
{{- include "capi-provider.grant" (dict "root" $ "rules" "capi-provider.nodeRules" "suffix" ":nodes" "namespace" "") }}
{{- end }}
{{- end }}
