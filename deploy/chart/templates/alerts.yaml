{{- define "capi-provider.alerts" -}}
{{- $ours := printf "job=%q, namespace=%q" (include "capi-provider.name" .) .Release.Namespace -}}
{{- $tasks := print (.Values.alerts.docsURL | default "docs" | trimSuffix "/") "/tasks/" -}}
rules:
  - alert: CapiProviderDown
    expr: absent(capi_provider_ready{ {{- $ours -}} } == 1)
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: No replica is ready, so the cluster does not scale.
      runbook_url: {{ print $tasks "the-server-is-unhealthy.md" | quote }}
      description: /readyz and the pods' logs give the cause.
  {{- if not .Values.dryRun }}
  # Over all replicas together, since only the one beside the lease's holder is called.
  - alert: CapiProviderNotCalled
    expr: sum(increase(capi_provider_rpc_requests_total{ {{- $ours }}, rpc="Refresh"}[10m])) == 0
    for: 5m
    labels: {severity: critical}
    annotations:
      summary: The autoscaler is not calling, so the cluster does not scale.
      runbook_url: {{ print $tasks "the-server-is-unhealthy.md" | quote }}
      {{- if include "capi-provider.onePod" . }}
      description: Read the cluster-autoscaler container's log, and check that no other autoscaler holds the lease.
      {{- else }}
      description: Check that it runs, that its certificate is current and that the NetworkPolicy admits it.
      {{- end }}
  {{- end }}
  - alert: CapiProviderScalingFails
    expr: sum by (group, operation) (increase(capi_provider_scale_operations_total{ {{- $ours }}, result="failed"}[30m])) > 1
    labels: {severity: critical}
    annotations:
      summary: {{ "Requests to scale {{ $labels.group }} keep failing ({{ $labels.operation }})." }}
      runbook_url: {{ print $tasks "the-server-is-unhealthy.md" | quote }}
      description: The log and the group's ScaleFailed Events give the cause.
  - alert: CapiProviderLaunchesFail
    expr: max by (group, code) (increase(capi_provider_failed_launches_total{ {{- $ours -}} }[1h])) > 1
    labels: {severity: warning}
    annotations:
      summary: {{ "Machines of {{ $labels.group }} keep failing to launch ({{ $labels.code }})." }}
      runbook_url: {{ print $tasks "a-zone-is-down.md" | quote }}
      description: The group's LaunchFailed Events have the cloud's message.
  # The server has already waited for the join timeout. The autoscaler gives the Machine up a few minutes later, and
  # may then try again, so the alert looks back in order not to flap.
  - alert: CapiProviderMachineNotJoining
    expr: max by (group) (max_over_time(capi_provider_group_machines_not_joining{ {{- $ours -}} }[20m])) > 0
    labels: {severity: warning}
    annotations:
      summary: {{ "A machine of {{ $labels.group }} was launched and did not join the cluster." }}
      runbook_url: {{ print $tasks "a-machine-does-not-join.md" | quote }}
      description: The group's machine-not-joining finding names it. Read that instance's boot log.
  # An upgrade of the control plane blocks groups for a while, which is no fault.
  - alert: CapiProviderGroupBlocked
    expr: max by (group, code) (capi_provider_group_findings{ {{- $ours }}, code=~"scale-up-blocked|version-skew"}) > 0
    for: 30m
    labels: {severity: warning}
    annotations:
      summary: {{ "Cluster API creates no Machine for {{ $labels.group }} ({{ $labels.code }})." }}
      runbook_url: {{ print $tasks "a-pod-is-pending.md" | quote }}
      description: Run capi-provider check for Cluster API's reason.
  - alert: CapiProviderRemovalStuck
    expr: max by (group) (capi_provider_group_removals{ {{- $ours -}} }) > 0
    for: 30m
    labels: {severity: warning}
    annotations:
      summary: {{ "A removal in {{ $labels.group }} does not finish." }}
      runbook_url: {{ print $tasks "a-node-will-not-go.md" | quote }}
      description: Check that Cluster API's controllers run and that the group is not paused.
  - alert: CapiProviderGroupBroken
    expr: max by (group, code) (capi_provider_group_findings{ {{- $ours }}, severity="error"}) > 0
    for: 15m
    labels: {severity: warning}
    annotations:
      summary: {{ "Group {{ $labels.group }} has the error {{ $labels.code }} and may not scale." }}
      runbook_url: {{ print $tasks "a-pod-is-pending.md" | quote }}
      description: Run capi-provider check for the fix.
  {{- if not (include "capi-provider.onePod" .) }}
  - alert: CapiProviderCertificateExpires
    expr: min by (certificate) (capi_provider_certificate_expiry_timestamp_seconds{ {{- $ours -}} }) - time() < 14 * 86400
    labels: {severity: warning}
    annotations:
      summary: {{ "The {{ $labels.certificate }} certificate expires within 14 days." }}
      runbook_url: {{ print $tasks "the-server-is-unhealthy.md" | quote }}
      description: Renew it, then restart the autoscaler.
  {{- end }}
{{- end -}}

{{- if .Values.alerts.enabled }}
{{- $release := dict "namespace" .Release.Namespace "workload_cluster" (include "capi-provider.text" .Values.clusterName) }}
{{- $rules := list }}
{{- range (include "capi-provider.alerts" . | fromYaml).rules }}
{{- if not (has .alert $.Values.alerts.disabled) }}
{{- $rules = append $rules (set . "labels" (merge .labels $release)) }}
{{- end }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "capi-provider.metadata" (list . "" .Values.alerts.labels) | nindent 2 }}
spec:
  groups:
    - name: capi-provider
      rules:
        {{- toYaml $rules | nindent 8 }}
{{- end }}
