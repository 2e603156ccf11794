{{- with (.Values.autoscaler).expanderPriorities }}
{{- if $.Values.workloadKubeconfig.secretName }}
{{- fail "autoscaler.expanderPriorities cannot go with workloadKubeconfig: the autoscaler reads that ConfigMap in the workload cluster. Create cluster-autoscaler-priority-expander there, and set autoscaler.extraArgs.expander" }}
{{- end }}
{{- $priorities := . }}
{{- if kindIs "string" . }}{{ $priorities = fromYaml . }}{{ end }}
apiVersion: v1
kind: ConfigMap
metadata:
  name: cluster-autoscaler-priority-expander
  namespace: {{ include "capi-provider.autoscalerFlag" (list $ "namespace") | quote }}
  labels:
    {{- include "capi-provider.labels" $ | nindent 4 }}
data:
  priorities: |
    {{- /* One bad entry makes the autoscaler ignore them all, so each is checked here. */}}
    {{- range $priority, $patterns := $priorities }}
    {{- if not (and (regexMatch "^-?(0|[1-9][0-9]{0,17})$" $priority) (kindIs "slice" $patterns)) }}
    {{- fail (printf "autoscaler.expanderPriorities has %s: %v, but each entry must be a whole number with a list of regular expressions" $priority $patterns) }}
    {{- end }}
    {{- range $patterns }}{{ $_ := mustRegexMatch (toString .) "" }}{{ end }}
    {{ $priority }}: {{ toStrings $patterns | toJson }}
    {{- end }}
{{- end }}
