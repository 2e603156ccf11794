{{- include "capi-provider.check" . -}}
{{- $onePod := include "capi-provider.onePod" . -}}
{{- $annotations := deepCopy .Values.podAnnotations -}}
{{- if $onePod -}}
{{- /* The autoscaler reads the file only when it starts. */ -}}
{{- $_ := set $annotations "checksum/cloud-config" (include "capi-provider.cloudConfig" . | sha256sum) -}}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "capi-provider.metadata" (list . "") | nindent 2 }}
spec:
  replicas: {{ include "capi-provider.replicas" . }}
  strategy:
    {{- if include "capi-provider.withoutLease" . }}
    type: Recreate
    {{- else if .Values.hostNetwork }}
    # A new pod needs the ports that the old one holds on its node.
    rollingUpdate:
      maxSurge: 0
      maxUnavailable: 1
    {{- else }}
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
    {{- end }}
  selector:
    matchLabels:
      {{- include "capi-provider.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "capi-provider.textMap" (merge (include "capi-provider.labels" . | fromYaml) .Values.podLabels) | nindent 8 }}
      {{- with $annotations }}
      annotations:
        {{- include "capi-provider.textMap" . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "capi-provider.serviceAccount" . | quote }}
      automountServiceAccountToken: true
      # Service links would be named CAPI_PROVIDER_*, as the variables that set the server's flags are.
      enableServiceLinks: false
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      {{- end }}
      {{- with .Values.dnsPolicy }}
      dnsPolicy: {{ . }}
      {{- end }}
      {{- with .Values.dnsConfig }}
      dnsConfig:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      {{- with .Values.image.pullSecrets }}
      imagePullSecrets:
        {{- range . }}
        - name: {{ include "capi-provider.text" . | quote }}
        {{- end }}
      {{- end }}
      securityContext:
        {{- toYaml .Values.podSecurityContext | nindent 8 }}
      {{- if $onePod }}
      # The autoscaler is stopped first, and the server then finishes its removals.
      terminationGracePeriodSeconds: 60
      initContainers:
        {{- include "capi-provider.server" . | nindent 8 }}
      containers:
        {{- include "capi-provider.autoscaler" . | nindent 8 }}
      {{- else }}
      containers:
        {{- include "capi-provider.server" . | nindent 8 }}
      {{- end }}
      volumes:
        # The Kubernetes client writes a kubeconfig's certificates and key here. In memory they stay off the
        # disk, and the autoscaler does not count the volume as local storage that forbids eviction.
        - name: tmp
          emptyDir:
            medium: Memory
            sizeLimit: 16Mi
        {{- if $onePod }}
        - name: socket
          emptyDir:
            medium: Memory
            sizeLimit: 1Mi
        - name: config
          configMap:
            name: {{ include "capi-provider.name" . }}-cloud-config
        {{- end }}
        {{- if include "capi-provider.tls" . }}
        - name: tls
          secret:
            secretName: {{ include "capi-provider.serverSecret" . | quote }}
        {{- end }}
        {{- range $cluster, $secret := include "capi-provider.kubeconfigSecrets" . | fromJson }}
        # All of its keys, since a kubeconfig may name a token file beside it.
        - name: {{ $cluster }}
          secret:
            secretName: {{ quote $secret }}
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
      nodeSelector:
        {{- include "capi-provider.textMap" (merge dict .Values.nodeSelector (dict "kubernetes.io/os" "linux")) | nindent 8 }}
      {{- with .Values.tolerations }}
      tolerations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.affinity }}
      affinity:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      topologySpreadConstraints:
        {{- with .Values.topologySpreadConstraints }}
        {{- toYaml . | nindent 8 }}
        {{- else }}
        {{- range list "kubernetes.io/hostname" "topology.kubernetes.io/zone" }}
        - topologyKey: {{ . }}
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "capi-provider.selector" $ | nindent 14 }}
        {{- end }}
        {{- end }}
