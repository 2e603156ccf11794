{{- if .Values.serviceAccount.create }}
{{- $annotations := deepCopy .Values.serviceAccount.annotations }}
{{- with .Values.aws.roleArn }}{{ $_ := set $annotations "eks.amazonaws.com/role-arn" . }}{{ end }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ include "capi-provider.serviceAccount" . | quote }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "capi-provider.labels" . | nindent 4 }}
  {{- with $annotations }}
  annotations:
    {{- include "capi-provider.textMap" . | nindent 4 }}
  {{- end }}
{{- end }}
