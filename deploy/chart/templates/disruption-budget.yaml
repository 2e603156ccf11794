{{- if .Values.podDisruptionBudget.enabled }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "capi-provider.metadata" (list . "") | nindent 2 }}
spec:
  maxUnavailable: 1
  # Replicas that cannot reach a workload cluster must not block a drain in the management cluster.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "capi-provider.selector" . | nindent 6 }}
{{- end }}
