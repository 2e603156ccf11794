{{/* Not empty if the autoscaler runs in the pod. `helm upgrade --reuse-values` may bring values without the key. */}}
{{- define "capi-provider.onePod" -}}
{{- if (.Values.autoscaler).enabled }}true{{ end -}}
{{- end -}}

{{- define "capi-provider.socket" -}}
unix:///run/capi-provider/grpc.sock
{{- end -}}

{{/* autoscaler.extraArgs in either form, as JSON: each flag's name, and its values. null stands for a bare flag. */}}
{{- define "capi-provider.givenFlags" -}}
{{- $pairs := list -}}
{{- range $key, $value := .Values.autoscaler.extraArgs -}}
  {{- if kindIs "string" $key -}}
    {{- range $each := kindIs "slice" $value | ternary $value (list $value) -}}
      {{- $pairs = append $pairs (list (regexReplaceAll "_[0-9]+$" $key "") $each) -}}
    {{- end -}}
  {{- else -}}
    {{- $pairs = append $pairs (append (regexSplit "=" $value 2) nil) -}}
  {{- end -}}
{{- end -}}
{{- $flags := dict -}}
{{- range $pairs -}}
  {{- $name := first . | trimPrefix "--" | replace "_" "-" -}}
  {{- $value := index . 1 -}}
  {{- if not (has (kindOf $value) (list "string" "invalid")) }}{{ $value = toJson $value }}{{ end -}}
  {{- $_ := set $flags $name (append (get $flags $name | default list) $value) -}}
{{- end -}}
{{- toJson $flags -}}
{{- end -}}

{{/* All of the autoscaler's flags, in the same form. The user's replace the defaults, but labels to ignore add up. */}}
{{- define "capi-provider.autoscalerFlags" -}}
{{- $flags := include "capi-provider.defaultFlags" . | fromYaml -}}
{{- $given := include "capi-provider.givenFlags" . | fromJson -}}
{{- if hasKey $given "balancing-label" }}{{ $_ := unset $flags "balancing-ignore-label" }}{{ end -}}
{{- range $name, $values := $given -}}
  {{- if eq $name "balancing-ignore-label" -}}
    {{- $values = concat (get $flags $name | default list) $values | uniq -}}
  {{- end -}}
  {{- $_ := set $flags $name $values -}}
{{- end -}}
{{- toJson $flags -}}
{{- end -}}

{{/* The same as a YAML list of arguments. */}}
{{- define "capi-provider.autoscalerArgs" -}}
{{- range $name, $values := include "capi-provider.autoscalerFlags" . | fromJson }}
{{- range $value := $values }}
- {{ kindIs "string" $value | ternary (print "--" $name "=" $value) (print "--" $name) | toJson }}
{{- end }}
{{- end }}
{{- end -}}

{{/* Takes the root and a flag's name. Of several values, the autoscaler uses the last. */}}
{{- define "capi-provider.autoscalerFlag" -}}
{{- $flags := include "capi-provider.autoscalerFlags" (first .) | fromJson -}}
{{- get $flags (last .) | default list | last | default "" -}}
{{- end -}}

{{/* Takes the root and the name of a boolean flag. Not empty if that flag is given as false. */}}
{{- define "capi-provider.flagIsFalse" -}}
{{- if has (include "capi-provider.autoscalerFlag" . | lower) (list "false" "f" "0") }}true{{ end -}}
{{- end -}}

{{- define "capi-provider.withoutLease" -}}
{{- if include "capi-provider.onePod" . }}{{ include "capi-provider.flagIsFalse" (list . "leader-elect") }}{{ end -}}
{{- end -}}

{{- define "capi-provider.defaultFlags" -}}
{{- $workload := .Values.workloadKubeconfig -}}
cloud-provider: [externalgrpc]
cloud-config: [/etc/capi-provider/config/cloud-config.yaml]
address: [":8085"]
{{- if $workload.secretName }}
kubeconfig: [{{ print "/etc/capi-provider/workload/" $workload.key | quote }}]
# The workload cluster may lack the release's namespace.
namespace: [kube-system]
{{- else }}
namespace: [{{ quote .Release.Namespace }}]
{{- end }}
leader-elect: ["true"]
{{- if .Values.dryRun }}
# Holding the usual lease, a dry run would keep the autoscaler that does the work on standby.
leader-elect-resource-name: [cluster-autoscaler-dry-run]
status-config-map-name: [cluster-autoscaler-dry-run-status]
# It would take off the other autoscaler's soft taints in every loop.
max-bulk-soft-taint-count: ["0"]
{{- else }}
# The usual lease, so that this one waits for as long as an earlier autoscaler runs.
leader-elect-resource-name: [cluster-autoscaler]
status-config-map-name: [cluster-autoscaler-status]
{{- end }}
{{- if .Values.autoscaler.expanderPriorities }}
expander: ["priority,price"]
{{- end }}
v: ["2"]
# By default the autoscaler prefers its copy of a Node that is long gone to the group's current template.
node-info-cache-expire-time: [1m]
balance-similar-node-groups: ["true"]
# Groups count as similar only if all other labels are equal. These name the zone, or the pool that serves it.
balancing-ignore-label:
  - topology.ebs.csi.aws.com/zone
  - topology.disk.csi.azure.com/zone
  - topology.gke.io/zone
  - topology.cinder.csi.openstack.org/zone
  - csi.hetzner.cloud/location
  - topology.k8s.aws/zone-id
  - k8s.amazonaws.com/eniConfig
  - eks.amazonaws.com/nodegroup
  - agentpool
  - kubernetes.azure.com/agentpool
  - cloud.google.com/gke-nodepool
  - hypershift.openshift.io/nodePool
{{- end -}}

{{- define "capi-provider.autoscaler" -}}
{{- $own := .Values.autoscaler -}}
- name: cluster-autoscaler
  image: {{ include "capi-provider.image" (list $own.image "") | quote }}
  imagePullPolicy: {{ $own.image.pullPolicy }}
  command: [/cluster-autoscaler]
  args:
    {{- include "capi-provider.autoscalerArgs" . | trim | nindent 4 }}
  {{- with $own.extraEnv }}
  env:
    {{- include "capi-provider.env" . | trim | nindent 4 }}
  {{- end }}
  ports:
    - name: autoscaler
      containerPort: 8085
  {{- range list "livenessProbe" "readinessProbe" }}
  {{ . }}:
    httpGet:
      path: /health-check
      port: autoscaler
    timeoutSeconds: 5
  {{- end }}
  resources:
    {{- toYaml $own.resources | nindent 4 }}
  {{- include "capi-provider.confinement" . | nindent 2 }}
  volumeMounts:
    - name: socket
      mountPath: /run/capi-provider
    - name: config
      mountPath: /etc/capi-provider/config
      readOnly: true
    {{- if .Values.workloadKubeconfig.secretName }}
    - name: workload
      mountPath: /etc/capi-provider/workload
      readOnly: true
    {{- end }}
    {{- with .Values.extraVolumeMounts }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end -}}
