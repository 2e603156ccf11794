{{/* A valid Service name for any release. A name that has to be cut or respelled gets a hash, to stay unique. */}}
{{- define "capi-provider.name" -}}
{{- $name := .Release.Name -}}
{{- if not (hasPrefix "capi-provider" $name) -}}
{{- $name = print "capi-provider-" $name -}}
{{- end -}}
{{- if or (gt (len $name) 63) (contains "." $name) -}}
{{- $name = print ($name | replace "." "-" | trunc 54) "-" (sha256sum $name | trunc 8) -}}
{{- end -}}
{{- $name -}}
{{- end -}}

{{/* Helm reads a value of digits as a number, and would print a long one with an exponent. */}}
{{- define "capi-provider.text" -}}
{{- if kindIs "float64" . }}{{ int64 . }}{{ else }}{{ . }}{{ end -}}
{{- end -}}

{{/* A map as YAML, with every value a string. */}}
{{- define "capi-provider.textMap" -}}
{{- $texts := dict -}}
{{- range $key, $value := . -}}
{{- $_ := set $texts $key (include "capi-provider.text" $value) -}}
{{- end -}}
{{- toYaml $texts -}}
{{- end -}}

{{- define "capi-provider.selector" -}}
app.kubernetes.io/name: capi-provider
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{- define "capi-provider.labels" -}}
{{ include "capi-provider.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service | quote }}
{{- end -}}

{{/* Takes the root, a suffix for the name, and optionally more labels. */}}
{{- define "capi-provider.metadata" -}}
{{- $root := first . -}}
{{- $labels := include "capi-provider.labels" $root | fromYaml -}}
{{- if eq (len .) 3 }}{{ $labels = merge $labels (last .) }}{{ end -}}
name: {{ include "capi-provider.name" $root }}{{ index . 1 }}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  {{- include "capi-provider.textMap" $labels | nindent 2 }}
{{- end -}}

{{- define "capi-provider.serviceAccount" -}}
{{- include "capi-provider.text" (.Values.serviceAccount.name | default (include "capi-provider.name" .)) -}}
{{- end -}}

{{/* The name that the autoscaler dials, and that the server's certificate must hold. */}}
{{- define "capi-provider.host" -}}
{{ include "capi-provider.name" . }}.{{ .Release.Namespace }}.svc
{{- end -}}

{{- define "capi-provider.serverSecret" -}}
{{- include "capi-provider.text" (.Values.tls.serverSecret | default (print (include "capi-provider.name" .) "-server")) -}}
{{- end -}}

{{- define "capi-provider.image" -}}
{{- $image := .Values.image -}}
{{- if $image.digest -}}
{{ $image.repository }}@{{ $image.digest }}
{{- else -}}
{{ $image.repository }}:{{ include "capi-provider.text" $image.tag | default .Chart.AppVersion }}
{{- end -}}
{{- end -}}

{{/* One flag for each pair of namespace and label set, as a YAML list. */}}
{{- define "capi-provider.discovery" -}}
{{- $flags := list -}}
{{- range $namespace := .Values.namespaces | default (list "") -}}
{{- range $labels := $.Values.groupSelectors | default (list dict) -}}
{{- $parts := list (print "clusterName=" (include "capi-provider.text" $.Values.clusterName)) -}}
{{- with include "capi-provider.text" $namespace }}{{ $parts = append $parts (print "namespace=" .) }}{{ end -}}
{{- range $key, $value := $labels -}}
{{- $parts = append $parts (print $key "=" (include "capi-provider.text" $value)) -}}
{{- end -}}
{{- $flags = append $flags (print "--node-group-auto-discovery=clusterapi:" (join "," $parts)) -}}
{{- end -}}
{{- end -}}
{{- toYaml $flags -}}
{{- end -}}

{{/* What the schema could refuse only in words that do not say what to do. */}}
{{- define "capi-provider.check" -}}
{{- if not (include "capi-provider.text" .Values.clusterName) -}}
{{- fail "clusterName is required: --set clusterName=NAME, with the name of the Cluster object" -}}
{{- end -}}
{{- if ne (eq .Values.tls.mode "existing") (not (empty .Values.tls.serverSecret)) -}}
{{- fail "tls.mode=existing and tls.serverSecret go together: set both or neither" -}}
{{- end -}}
{{- with .Values.aws -}}
{{- if gt (len (compact (list .roleArn .credentialsSecret .useInstanceProfile))) 1 -}}
{{- fail "set only one of aws.roleArn, aws.credentialsSecret and aws.useInstanceProfile" -}}
{{- end -}}
{{- end -}}
{{- if not .Values.serviceAccount.create -}}
{{- if not .Values.serviceAccount.name -}}
{{- fail "serviceAccount.create=false needs serviceAccount.name" -}}
{{- end -}}
{{- if .Values.aws.roleArn -}}
{{- fail "aws.roleArn annotates the chart's own ServiceAccount; put eks.amazonaws.com/role-arn on yours instead" -}}
{{- end -}}
{{- end -}}
{{- if and .Values.alerts.enabled (not .Values.serviceMonitor.enabled) -}}
{{- fail "alerts.enabled needs serviceMonitor.enabled, whose job label the alerts select by" -}}
{{- end -}}
{{- end -}}
