{{/* Short enough for every suffix to fit in 63 characters. */}}
{{- define "jvmpods.name" -}}
{{- $derived := contains "jvmpods" .Release.Name | ternary .Release.Name (printf "%s-jvmpods" .Release.Name) -}}
{{- .Values.fullnameOverride | default $derived | replace "." "-" | trunc 53 | trimSuffix "-" -}}
{{- end }}

{{- define "jvmpods.image" -}}
{{- required "Set the value `image`. `make image IMAGE=...` builds one: see docs/install.md." .Values.image -}}
{{- end }}

{{/* A pod template cannot set a label with this prefix, so no task pod can join the relay's Service. */}}
{{- define "jvmpods.selector" -}}
jvmpods.dev/operator: {{ include "jvmpods.name" . | quote }}
{{- end }}

{{/* Takes the root and then any maps of further labels, of which earlier ones win. */}}
{{- define "jvmpods.labels" -}}
{{- $root := first . -}}
{{- $labels := dict
  "app.kubernetes.io/name" "jvmpods"
  "app.kubernetes.io/instance" $root.Release.Name
  "app.kubernetes.io/version" $root.Chart.AppVersion
  "app.kubernetes.io/managed-by" $root.Release.Service
  "helm.sh/chart" (printf "%s-%s" $root.Chart.Name $root.Chart.Version | replace "+" "_") -}}
{{- range append (rest .) $root.Values.commonLabels -}}
{{- $labels = merge $labels (. | default dict) -}}
{{- end -}}
{{- toYaml $labels -}}
{{- end }}

{{/* Stops at what contradicts `restricted`. Takes the name of a policy's value, and that policy. */}}
{{- define "jvmpods.checkPolicy" -}}
{{- $name := first . -}}
{{- $policy := last . -}}
{{- if eq (get $policy "podSecurity") "restricted" -}}
{{- range list "hostAccess" "privileged" -}}
{{- if get $policy . -}}
{{- fail (printf "%s.%s is an exception to baseline, and %s.podSecurity is restricted. Change one of them." $name . $name) -}}
{{- end -}}
{{- end -}}
{{- $allowed := list "configMap" "csi" "downwardAPI" "emptyDir" "ephemeral" "image" "persistentVolumeClaim" "projected" "secret" -}}
{{- range $policy.volumeTypes -}}
{{- if not (or (has . $allowed) (regexMatch "[*?[]" .)) -}}
{{- fail (printf "%s.volumeTypes lists %s, which %s.podSecurity: restricted forbids. Change one of them." $name . $name) -}}
{{- end -}}
{{- end -}}
{{- end -}}
{{- end }}

{{/* JSON: each task namespace's policy, the release's own included. The operator fills in defaults. */}}
{{- define "jvmpods.policies" -}}
{{- $policies := dict .Release.Namespace .Values.policy -}}
{{- include "jvmpods.checkPolicy" (list "policy" .Values.policy) -}}
{{- if hasKey .Values.policy "spark" -}}
{{- fail "policy.spark cannot be set, since a driver creates pods and could so read the operator's Secret. Give Spark a namespace of its own, with taskNamespaces.NAME.spark: true." -}}
{{- end -}}
{{- range $namespace, $settings := .Values.taskNamespaces -}}
{{- if eq $namespace $.Release.Namespace -}}
{{- fail (printf "taskNamespaces.%s is the release's own namespace: use `policy` and `airflow.serviceAccounts` for that." $namespace) -}}
{{- end -}}
{{- include "jvmpods.checkPolicy" (list (printf "taskNamespaces.%s" $namespace) ($settings | default dict)) -}}
{{- $policy := omit ($settings | default dict) "airflowServiceAccounts" -}}
{{- with $policy.sparkServiceAccounts -}}
{{- if not $policy.spark -}}
{{- fail (printf "taskNamespaces.%s.sparkServiceAccounts needs taskNamespaces.%s.spark: true." $namespace $namespace) -}}
{{- end -}}
{{- if has "default" . -}}
{{- fail (printf "taskNamespaces.%s.sparkServiceAccounts lists default, which would let every pod there create pods. Make an account for Spark." $namespace) -}}
{{- end -}}
{{- end -}}
{{- $_ := set $policies $namespace $policy -}}
{{- end -}}
{{- toJson $policies -}}
{{- end }}

{{/* JSON: the sorted names of the task namespaces. */}}
{{- define "jvmpods.namespaces" -}}
{{- include "jvmpods.policies" . | fromJson | keys | sortAlpha | toJson -}}
{{- end }}

{{/* JSON: the sorted names of those in which a task may be Spark's driver. */}}
{{- define "jvmpods.sparkNamespaces" -}}
{{- $names := list -}}
{{- range $namespace, $policy := include "jvmpods.policies" . | fromJson -}}
{{- if $policy.spark }}{{ $names = append $names $namespace }}{{ end -}}
{{- end -}}
{{- toJson $names -}}
{{- end }}

{{/* JSON: the RBAC subjects that may launch tasks. Takes the root and a task namespace. */}}
{{- define "jvmpods.airflowSubjects" -}}
{{- $root := first . -}}
{{- $settings := get ($root.Values.taskNamespaces | default dict) (last .) | default dict -}}
{{- $subjects := list -}}
{{- range dig "airflowServiceAccounts" $root.Values.airflow.serviceAccounts $settings -}}
{{- $namespace := contains "/" . | ternary (dir .) ($root.Values.airflow.namespace | default $root.Release.Namespace) -}}
{{- $subjects = append $subjects (dict "kind" "ServiceAccount" "namespace" $namespace "name" (base .)) -}}
{{- end -}}
{{- uniq $subjects | toJson -}}
{{- end }}

{{/* JSON: the pull Secrets' names, whether each is given as `x` or as `name: x`. */}}
{{- define "jvmpods.pullSecrets" -}}
{{- $names := list -}}
{{- range .Values.imagePullSecrets -}}
{{- if kindIs "map" . }}{{ $names = append $names .name }}{{ else }}{{ $names = append $names . }}{{ end -}}
{{- end -}}
{{- toJson $names -}}
{{- end }}

{{- define "jvmpods.relayUrl" -}}
wss://{{ include "jvmpods.name" . }}.{{ .Release.Namespace }}.svc:8443
{{- end }}

{{/* A number or a quantity as a quoted string. `quote` alone would write 15552000 as 1.5552e+07. */}}
{{- define "jvmpods.scalar" -}}
{{- toJson . | trimAll "\"" | quote -}}
{{- end }}

{{/* JSON. An upgrade with --reuse-values may lack this value altogether. */}}
{{- define "jvmpods.sidecarTokens" -}}
{{- $tokens := .Values.sidecarTokens | default dict -}}
{{- range list "keysUrl" "proxy" "ca" -}}
{{- if and $tokens.tokenReview (get $tokens .) -}}
{{- fail (printf "sidecarTokens.tokenReview fetches no keys, so sidecarTokens.%s would have no effect. Set only one of them." .) -}}
{{- end -}}
{{- end -}}
{{- toJson $tokens -}}
{{- end }}

{{/* A size in bytes, such as 1.5Gi, as a whole number of MiB, rounded up. */}}
{{- define "jvmpods.mebibytes" -}}
{{- $size := toJson . | trimAll "\"" -}}
{{- $suffix := regexFind "[A-Za-z]*$" $size -}}
{{- $bytes := trimSuffix $suffix $size | float64 -}}
{{- range get (dict "" 0 "K" 1 "M" 2 "G" 3 "T" 4 "P" 5) (trunc 1 $suffix | upper) | until -}}
{{- $bytes = mulf $bytes (hasSuffix "i" $suffix | ternary 1024 1000) -}}
{{- end -}}
{{- divf $bytes 1048576 | ceil | int64 -}}
{{- end }}

{{/* Any replica may lead and fill the JAR cache, and GKE Autopilot evicts a pod for disk that it did not ask for. */}}
{{- define "jvmpods.operatorResources" -}}
{{- $resources := deepCopy (.Values.resources | default dict) -}}
{{- $requests := $resources.requests | default dict -}}
{{- if not (or (hasKey $requests "ephemeral-storage") (hasKey ($resources.limits | default dict) "ephemeral-storage")) -}}
{{- $disk := printf "%dMi" (add (include "jvmpods.mebibytes" .Values.jars.cacheSize) 256) -}}
{{- $_ := set $resources "requests" (set $requests "ephemeral-storage" $disk) -}}
{{- end -}}
{{- toYaml $resources -}}
{{- end }}

{{/* What the operator's and the doctor's pods share. */}}
{{- define "jvmpods.podSpec" -}}
# A Service named jvmpods would add JVMPODS_* variables, which are the operator's settings.
enableServiceLinks: false
{{- $context := deepCopy (.Values.podSecurityContext | default dict) }}
{{- if and .Values.runAsUser (not (hasKey $context "runAsUser")) }}
{{- $_ := set $context "runAsUser" .Values.runAsUser }}
{{- end }}
securityContext: {{- toYaml $context | nindent 2 }}
{{- with include "jvmpods.pullSecrets" . | fromJsonArray }}
imagePullSecrets:
  {{- range . }}
  - name: {{ quote . }}
  {{- end }}
{{- end }}
{{- with .Values.priorityClassName }}
priorityClassName: {{ quote . }}
{{- end }}
{{- with .Values.nodeSelector }}
nodeSelector: {{- toYaml . | nindent 2 }}
{{- end }}
{{- with .Values.tolerations }}
tolerations: {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{/* The egress rules that task pods and Spark's executors share. */}}
{{- define "jvmpods.taskEgress" -}}
# To any address, since a cluster's DNS may be a Service or a cache on the node.
- ports:
    - {port: 53, protocol: UDP}
    - {port: 53, protocol: TCP}
{{- with .Values.networkPolicy.taskEgress }}
{{ toYaml . }}
{{- end }}
{{- end }}
