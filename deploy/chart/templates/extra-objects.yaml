{{- range $object := .Values.extraObjects }}
{{- if not (kindIs "string" $object) }}{{ $object = toYaml $object }}{{ end }}
---
{{ tpl $object $ }}
{{- end }}
