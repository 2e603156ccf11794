{{- if (.Values.dashboard).enabled }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "capi-provider.metadata" (list . "-dashboard" (.Values.dashboard.labels | default (dict "grafana_dashboard" "1"))) | nindent 2 }}
  {{- with .Values.dashboard.annotations }}
  annotations:
    {{- include "capi-provider.textMap" . | nindent 4 }}
  {{- end }}
data:
  capi-provider.json: |
    {{- .Files.Get "dashboards/capi-provider.json" | trim | nindent 4 }}
{{- end }}
