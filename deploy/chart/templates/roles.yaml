{{- define "capi-provider.rules" -}}
{{- $group := .Values.clusterAPI.group -}}
- apiGroups: [{{ quote $group }}]
  resources: [clusters, machinedeployments, machinesets, machinepools, machines]
  verbs: [get, list, watch]
{{- range $provider, $resources := .Values.rbac.providerResources }}
{{- with $resources }}
- apiGroups: [{{ quote $provider }}]
  resources: {{ toJson . }}
  verbs: [list, watch]
{{- end }}
{{- end }}
{{- if not .Values.dryRun }}
# The objects, not /scale: replicas and the `removing` annotation change in one write.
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
{{- end -}}

{{/* A role and its binding, cluster-wide where `namespace` is empty. */}}
{{- define "capi-provider.grant" -}}
{{- $kind := empty .namespace | ternary "ClusterRole" "Role" -}}
{{- /* Releases of one name in two namespaces must not share a role. */ -}}
{{- $name := print (include "capi-provider.name" .root) ":" .root.Release.Namespace .suffix -}}
{{- $metadata := dict "name" $name "labels" (include "capi-provider.labels" .root | fromYaml) -}}
{{- with .namespace }}{{ $_ := set $metadata "namespace" . }}{{ end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  {{- toYaml $metadata | nindent 2 }}
rules:
  {{- include .rules .root | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  {{- toYaml $metadata | nindent 2 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ quote $name }}
subjects:
  - kind: ServiceAccount
    name: {{ include "capi-provider.serviceAccount" .root | quote }}
    namespace: {{ .root.Release.Namespace | quote }}
{{- end -}}

{{- if .Values.rbac.create }}
{{- range .Values.namespaces | default (list "") }}
{{- include "capi-provider.grant" (dict "root" $ "rules" "capi-provider.rules" "suffix" "" "namespace" (include "capi-provider.text" .)) }}
{{- end }}
{{- if not .Values.workloadKubeconfig.secretName }}
{{- include "capi-provider.grant" (dict "root" $ "rules" "capi-provider.nodeRules" "suffix" ":nodes" "namespace" "") }}
{{- end }}
{{- end }}
