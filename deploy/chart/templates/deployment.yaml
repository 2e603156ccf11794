{{- include "capi-provider.check" . -}}
{{- $tls := ne .Values.tls.mode "insecure" -}}
{{- $workload := .Values.workloadKubeconfig -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "capi-provider.metadata" (list . "") | nindent 2 }}
spec:
  replicas: {{ .Values.replicas }}
  strategy:
    rollingUpdate:
      maxSurge: 1
      maxUnavailable: 0
  selector:
    matchLabels:
      {{- include "capi-provider.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- include "capi-provider.textMap" (merge (include "capi-provider.labels" . | fromYaml) .Values.podLabels) | nindent 8 }}
      {{- with .Values.podAnnotations }}
      annotations:
        {{- include "capi-provider.textMap" . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ include "capi-provider.serviceAccount" . | quote }}
      automountServiceAccountToken: true
      # Service links would be named CAPI_PROVIDER_*, as the variables that set the server's flags are.
      enableServiceLinks: false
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
      containers:
        - name: capi-provider
          image: {{ include "capi-provider.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            - serve
            - --address=:8086
            - --http-address=:8087
            - --log-level={{ .Values.logLevel }}
            {{- include "capi-provider.discovery" . | nindent 12 }}
            {{- if $workload.secretName }}
            - {{ print "--workload-kubeconfig=/etc/capi-provider/workload/" $workload.key | quote }}
            {{- end }}
            {{- if $tls }}
            - --tls-cert=/etc/capi-provider/tls/tls.crt
            - --tls-key=/etc/capi-provider/tls/tls.key
            - --client-ca=/etc/capi-provider/tls/ca.crt
            {{- else }}
            - --insecure
            {{- end }}
            {{- if .Values.dryRun }}
            - --dry-run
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
            {{- range .Values.extraEnv }}
            - name: {{ quote .name }}
              {{- if .valueFrom }}
              valueFrom:
                {{- toYaml .valueFrom | nindent 16 }}
              {{- else }}
              value: {{ include "capi-provider.text" .value | quote }}
              {{- end }}
            {{- end }}
          ports:
            - name: grpc
              containerPort: 8086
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
          # Lets the Service drop this pod first, so that the autoscaler reconnects to another.
          lifecycle:
            preStop:
              exec:
                command: [sleep, "5"]
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - name: tmp
              mountPath: /tmp
            {{- if $tls }}
            - name: tls
              mountPath: /etc/capi-provider/tls
              readOnly: true
            {{- end }}
            {{- if $workload.secretName }}
            - name: workload
              mountPath: /etc/capi-provider/workload
              readOnly: true
            {{- end }}
      volumes:
        # The Kubernetes client writes a kubeconfig's certificates and key here. In memory they stay off the
        # disk, and the autoscaler does not count the volume as local storage that forbids eviction.
        - name: tmp
          emptyDir:
            medium: Memory
            sizeLimit: 16Mi
        {{- if $tls }}
        - name: tls
          secret:
            secretName: {{ include "capi-provider.serverSecret" . | quote }}
        {{- end }}
        {{- with $workload.secretName }}
        # All of its keys, since a kubeconfig may name a token file beside it.
        - name: workload
          secret:
            secretName: {{ include "capi-provider.text" . | quote }}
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
