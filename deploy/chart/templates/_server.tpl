{{/* Which clusters and groups, as a YAML list of flags that `serve` and the other commands share. */}}
{{- define "capi-provider.sourceFlags" -}}
{{- $management := .Values.managementKubeconfig | default dict -}}
{{- include "capi-provider.discovery" . }}
{{- if $management.secretName }}
- {{ print "--kubeconfig=/etc/capi-provider/management/" ($management.key | default "value") | quote }}
{{- end }}
{{- if .Values.workloadKubeconfig.secretName }}
- {{ print "--workload-kubeconfig=/etc/capi-provider/workload/" .Values.workloadKubeconfig.key | quote }}
{{- else if $management.secretName }}
- --workload-in-cluster
{{- end }}
{{- with .Values.joinTimeout }}
- --join-timeout={{ . }}
{{- end }}
{{- end -}}

{{/* The server starts a move only if the autoscaler would then remove the old Node, which depends on these flags. */}}
{{- define "capi-provider.drainFlags" -}}
^(scale-down-.*|skip-nodes-with-.*|ignore-.*-utilization|(ignore|startup|status)-taint.*|(max-nodes|cores|memory)-total
{{- /**/ -}} |blocking-system-pod-.*|min-replica-count|expendable-pods-priority-cutoff|unremovable-node-recheck-timeout
{{- /**/ -}} |max-node-startup-time|max-bulk-soft-taint-count|new-pod-scale-up-delay)$
{{- end -}}

{{- define "capi-provider.moveFlags" -}}
{{- with .Values.moves.replaceAfter }}
- --replace-after={{ . }}
{{- end }}
{{- with .Values.moves.replaceTimeout }}
- --replace-timeout={{ . }}
{{- end }}
{{- if not (kindIs "invalid" .Values.moves.maxReplacements) }}
- --max-replacements={{ int .Values.moves.maxReplacements }}
{{- end }}
{{- if and .Values.moves.enabled (include "capi-provider.onePod" .) }}
{{- range include "capi-provider.autoscalerArgs" . | fromYamlArray }}
{{- if regexMatch (include "capi-provider.drainFlags" $) (splitList "=" . | first | trimPrefix "--") }}
- {{ print "--autoscaler-arg=" . | toJson }}
{{- end }}
{{- end }}
{{- end }}
{{- end -}}

{{- define "capi-provider.server" -}}
{{- $onePod := include "capi-provider.onePod" . -}}
{{- $tls := include "capi-provider.tls" . -}}
- name: capi-provider
  image: {{ include "capi-provider.image" (list .Values.image .Chart.AppVersion) | quote }}
  imagePullPolicy: {{ .Values.image.pullPolicy }}
  {{- if $onePod }}
  # A native sidecar: the autoscaler starts once the startup probe passes, and by then the socket is bound.
  restartPolicy: Always
  {{- end }}
  args:
    - serve
    - --address={{ if $onePod }}{{ include "capi-provider.socket" . }}{{ else }}:8086{{ end }}
    - --http-address=:8087
    - --log-level={{ .Values.logLevel }}
    {{- include "capi-provider.sourceFlags" . | nindent 4 }}
    {{- if $tls }}
    - --tls-cert=/etc/capi-provider/tls/tls.crt
    - --tls-key=/etc/capi-provider/tls/tls.key
    - --client-ca=/etc/capi-provider/tls/ca.crt
    {{- else if not $onePod }}
    - --insecure
    {{- end }}
    {{- if .Values.dryRun }}
    - --dry-run
    {{- end }}
    {{- with and .Values.moves (include "capi-provider.moveFlags" . | trim) }}
    {{- . | nindent 4 }}
    {{- end }}
    {{- range .Values.extraArgs }}
    - {{ toJson . }}
    {{- end }}
  env:
    - name: CAPI_GROUP
      value: {{ .Values.clusterAPI.group | quote }}
    {{- with .Values.clusterAPI.version }}
    - name: CAPI_VERSION
      value: {{ quote . }}
    {{- end }}
    - name: CAPI_SCALE_ZERO_DEFAULT_ARCH
      value: {{ .Values.clusterAPI.defaultArch | quote }}
    {{- if not .Values.aws.useInstanceProfile }}
    - name: AWS_EC2_METADATA_DISABLED
      value: "true"
    {{- end }}
    {{- with .Values.aws.credentialsSecret }}
    {{- range $key := list "AWS_ACCESS_KEY_ID" "AWS_SECRET_ACCESS_KEY" "AWS_SESSION_TOKEN" }}
    - name: {{ $key }}
      valueFrom:
        secretKeyRef:
          name: {{ include "capi-provider.text" $.Values.aws.credentialsSecret | quote }}
          key: {{ $key }}
          optional: {{ eq $key "AWS_SESSION_TOKEN" }}
    {{- end }}
    {{- end }}
    {{- with .Values.extraEnv }}
    {{- include "capi-provider.env" . | trim | nindent 4 }}
    {{- end }}
  ports:
    {{- if not $onePod }}
    - name: grpc
      containerPort: 8086
    {{- end }}
    - name: http
      containerPort: 8087
  startupProbe:
    httpGet:
      path: /healthz
      port: http
    periodSeconds: 2
    timeoutSeconds: 2
    failureThreshold: 60
  # Not /readyz: a restart does not bring an API server back, and loses the last known groups.
  livenessProbe:
    httpGet:
      path: /healthz
      port: http
    periodSeconds: 20
    timeoutSeconds: 5
  readinessProbe:
    httpGet:
      path: /readyz
      port: http
    periodSeconds: 5
    timeoutSeconds: 5
  {{- if not $onePod }}
  # Lets the Service drop this pod first, so that the autoscaler reconnects to another.
  lifecycle:
    preStop:
      exec:
        command: [sleep, "5"]
  {{- end }}
  resources:
    {{- toYaml .Values.resources | nindent 4 }}
  {{- include "capi-provider.confinement" . | nindent 2 }}
  volumeMounts:
    - name: tmp
      mountPath: /tmp
    {{- if $onePod }}
    - name: socket
      mountPath: /run/capi-provider
    {{- end }}
    {{- if $tls }}
    - name: tls
      mountPath: /etc/capi-provider/tls
      readOnly: true
    {{- end }}
    {{- range $cluster, $_ := include "capi-provider.kubeconfigSecrets" . | fromJson }}
    - name: {{ $cluster }}
      mountPath: /etc/capi-provider/{{ $cluster }}
      readOnly: true
    {{- end }}
    {{- with .Values.extraVolumeMounts }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
{{- end -}}
