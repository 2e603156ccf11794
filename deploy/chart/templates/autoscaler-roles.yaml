{{/* What the autoscaler asks of the workload cluster, by the API server's audit log. */}}
{{- define "capi-provider.autoscalerRules" -}}
- apiGroups: [""]
  resources: [namespaces, nodes, persistentvolumeclaims, persistentvolumes, pods, replicationcontrollers, services]
  verbs: [list, watch]
- apiGroups: [apps]
  resources: [daemonsets, replicasets, statefulsets]
  verbs: [list, watch]
- apiGroups: [batch]
  resources: [jobs]
  verbs: [list, watch]
- apiGroups: [policy]
  resources: [poddisruptionbudgets]
  verbs: [list, watch]
- apiGroups: [storage.k8s.io]
  resources: [csidrivers, csinodes, csistoragecapacities, storageclasses, volumeattachments]
  verbs: [list, watch]
- apiGroups: [resource.k8s.io]
  resources: [deviceclasses, resourceclaims, resourceslices]
  verbs: [list, watch]
- apiGroups: [""]
  resources: [nodes, pods]
  verbs: [get]
- apiGroups: [""]
  resources: [events]
  verbs: [create, patch]
{{- if not .Values.dryRun }}
- apiGroups: [""]
  resources: [nodes]
  verbs: [update]
- apiGroups: [""]
  resources: [pods/eviction]
  verbs: [create]
{{- end }}
{{- if .Values.rbac.capacityRequests }}
{{ include "capi-provider.capacityRequestRules" . }}
{{- end }}
{{- with .Values.autoscaler.extraRules }}
{{ toYaml . }}
{{- end }}
{{- end -}}

{{- define "capi-provider.capacityRequestRules" -}}
- apiGroups: [autoscaling.x-k8s.io]
  resources: [capacitybuffers, provisioningrequests]
  verbs: [list, watch]
- apiGroups: [""]
  resources: [podtemplates]
  verbs: [get, list, watch]
- apiGroups: [""]
  resources: [resourcequotas]
  verbs: [list, watch]
- apiGroups: [apps]
  resources: [deployments]
  verbs: [list, watch]
# A buffer can be a share of any kind of workload that has a size.
- apiGroups: ["*"]
  resources: ["*/scale"]
  verbs: [get]
{{- if not .Values.dryRun }}
- apiGroups: [autoscaling.x-k8s.io]
  resources: [capacitybuffers/status, provisioningrequests/status]
  verbs: [update]
- apiGroups: [autoscaling.x-k8s.io]
  resources: [provisioningrequests]
  verbs: [delete]
- apiGroups: [""]
  resources: [podtemplates]
  verbs: [create, update]
{{- $controller := "capacity-buffer-controller-enabled" }}
{{- $isGiven := hasKey (include "capi-provider.givenFlags" . | fromJson) $controller }}
{{- $isOff := include "capi-provider.flagIsFalse" (list . $controller) }}
{{- if and $isGiven (not $isOff) (not (include "capi-provider.flagIsFalse" (list . "capacity-buffer-pod-dry-run-enabled"))) }}
# The buffers' controller creates pods only as a dry run, but RBAC cannot tell that from the real thing.
- apiGroups: [""]
  resources: [pods]
  verbs: [create]
{{- end }}
{{- end }}
{{- end -}}

{{/* In its own namespace. A `create` cannot be limited to a name. */}}
{{- define "capi-provider.leaseRules" -}}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [create]
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  resourceNames: [{{ include "capi-provider.autoscalerFlag" (list . "leader-elect-resource-name") | toJson }}]
  verbs: [get, update]
- apiGroups: [""]
  resources: [configmaps]
  verbs: [create]
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [{{ include "capi-provider.autoscalerFlag" (list . "status-config-map-name") | toJson }}]
  verbs: [get, update, delete]
{{- if contains "priority" (include "capi-provider.autoscalerFlag" (list . "expander")) }}
- apiGroups: [""]
  resources: [configmaps]
  verbs: [list, watch]
{{- end }}
{{- end -}}

{{- if and .Values.rbac.create (include "capi-provider.onePod" .) (not .Values.workloadKubeconfig.secretName) }}
{{- include "capi-provider.grant" (dict "root" $ "rules" "capi-provider.autoscalerRules" "suffix" ":autoscaler" "namespace" "") }}
{{- $namespace := include "capi-provider.autoscalerFlag" (list . "namespace") }}
{{- include "capi-provider.grant" (dict "root" $ "rules" "capi-provider.leaseRules" "suffix" ":lease" "namespace" $namespace) }}
{{- end }}
