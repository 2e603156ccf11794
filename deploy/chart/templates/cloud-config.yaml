# For the autoscaler's --cloud-config. It holds nothing secret, but the autoscaler's chart takes Secrets in a
# map, which merges with a user's own values, and other volumes in a list, which does not.
apiVersion: v1
kind: Secret
metadata:
  {{- include "capi-provider.metadata" (list . "-cloud-config") | nindent 2 }}
data:
  {{- $config := dict "address" (print (include "capi-provider.host" .) ":8086") }}
  {{- if ne .Values.tls.mode "insecure" }}
  {{- range $setting, $file := dict "cert" "tls.crt" "key" "tls.key" "cacert" "ca.crt" }}
  {{- $_ := set $config $setting (print "/etc/capi-provider/client/" $file) }}
  {{- end }}
  {{- end }}
  cloud-config.yaml: {{ print (toYaml $config) "\n" | b64enc }}
