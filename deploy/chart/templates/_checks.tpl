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
{{- $values := dict "address" "autoscaler.enabled" "http-address" "the Service" "dry-run" "dryRun" "insecure" "tls.mode"
  "kubeconfig" "managementKubeconfig" "workload-kubeconfig" "workloadKubeconfig" "workload-in-cluster" "managementKubeconfig"
  "node-group-auto-discovery" "clusterName, namespaces and groupSelectors" -}}
{{- range $flag := .Values.extraArgs -}}
{{- with get $values (splitList "=" $flag | first | trimPrefix "--") -}}
{{- fail (printf "extraArgs cannot have %s: the chart sets that flag, to suit %s" $flag .) -}}
{{- end -}}
{{- end -}}
{{- if and (eq (.Values.dnsPolicy | default "") "None") (not (.Values.dnsConfig).nameservers) -}}
{{- fail "dnsPolicy=None needs dnsConfig.nameservers" -}}
{{- end -}}
{{- if include "capi-provider.onePod" . -}}
{{- include "capi-provider.checkAutoscaler" . -}}
{{- include "capi-provider.checkExpanders" . -}}
{{- else if (.Values.autoscaler).expanderPriorities -}}
{{- fail "autoscaler.expanderPriorities needs autoscaler.enabled; with two releases, set expanderPriorities in the autoscaler's own chart" -}}
{{- else if .Values.rbac.capacityRequests -}}
{{- fail "rbac.capacityRequests needs autoscaler.enabled; with two releases, the autoscaler's own chart makes its role" -}}
{{- end -}}
{{- end -}}

{{- define "capi-provider.checkAutoscaler" -}}
{{- $image := .Values.autoscaler.image | default dict -}}
{{- if not (or $image.tag $image.digest) -}}
{{- fail "autoscaler.enabled needs autoscaler.image.tag: a release of the workload cluster's minor version, such as v1.35.0" -}}
{{- end -}}
{{- if not $image.repository -}}
{{- fail "autoscaler.image.repository is missing: upgrade with --reset-then-reuse-values, since --reuse-values drops new defaults" -}}
{{- end -}}
{{- $discovery := "it would never reach the server; set clusterName, namespaces and groupSelectors, and annotate the groups" -}}
{{- $reasons := dict "cloud-provider" "it is always externalgrpc" "address" "the probes and the Service use port 8085"
  "cloud-config" "the chart writes that file; a management cluster's kubeconfig goes in managementKubeconfig"
  "kubeconfig" "set workloadKubeconfig, which the server needs too" "node-group-auto-discovery" $discovery "nodes" $discovery -}}
{{- range $name, $_ := include "capi-provider.givenFlags" . | fromJson -}}
{{- with get $reasons $name }}{{ fail (printf "autoscaler.extraArgs cannot have --%s: %s" $name .) }}{{ end -}}
{{- end -}}
{{- if not (include "capi-provider.autoscalerFlag" (list . "namespace")) -}}
{{- fail "--namespace in autoscaler.extraArgs needs a value" -}}
{{- end -}}
{{- if and (include "capi-provider.withoutLease" .) (gt (include "capi-provider.replicas" . | int) 1) -}}
{{- fail "with --leader-elect=false every replica would scale the cluster; set replicas=1" -}}
{{- end -}}
{{- end -}}

{{/*
The autoscaler looks at --expander only once it holds the lease. Until then it passes its probes, so an upgrade
succeeds and deletes the working pod, and only then does the new one exit.
*/}}
{{- define "capi-provider.checkExpanders" -}}
{{- if hasKey (include "capi-provider.autoscalerFlags" . | fromJson) "expander" -}}
  {{- $flag := include "capi-provider.autoscalerFlag" (list . "expander") -}}
  {{- $names := splitList "," $flag -}}
  {{- $known := concat (list "grpc" "least-nodes" "least-waste" "most-pods" "price" "priority" "random") (.Values.autoscaler.customExpanders | default list) -}}
  {{- range $names -}}
    {{- if not (has . $known) -}}
      {{- fail (printf "--expander=%s: there is no expander %q. Use %s, with commas and no spaces, or list your build's own in autoscaler.customExpanders" $flag . (join ", " $known)) -}}
    {{- end -}}
  {{- end -}}
  {{- if ne (len $names) (len (uniq $names)) -}}
    {{- fail (printf "--expander=%s names an expander twice, which the autoscaler refuses" $flag) -}}
  {{- end -}}
  {{- if has "random" (initial $names) -}}
    {{- fail (printf "--expander=%s: the autoscaler refuses any expander after random, so put random last" $flag) -}}
  {{- end -}}
  {{- if and (has "grpc" $names) (not (include "capi-provider.autoscalerFlag" (list . "grpc-expander-cert"))) -}}
    {{- fail "the grpc expander needs --grpc-expander-cert in autoscaler.extraArgs, or the autoscaler exits" -}}
  {{- end -}}
  {{- if and .Values.autoscaler.expanderPriorities (not (has "priority" $names)) -}}
    {{- fail (printf "autoscaler.expanderPriorities has no effect with --expander=%s; add priority to it" $flag) -}}
  {{- end -}}
{{- end -}}
{{- end -}}
