{{- $settings := .Values.networkPolicy }}
{{- if and $settings.restrictTaskEgress (not $settings.enabled) }}
{{- fail "networkPolicy.restrictTaskEgress needs networkPolicy.enabled." }}
{{- end }}
{{- if $settings.enabled }}
{{- $name := include "jvmpods.name" . }}
{{- $taskNamespaces := include "jvmpods.namespaces" . | fromJsonArray }}
{{- $airflowNamespaces := list }}
{{- range $taskNamespaces }}
{{- range include "jvmpods.airflowSubjects" (list $ .) | fromJsonArray }}
{{- $airflowNamespaces = append $airflowNamespaces .namespace }}
{{- end }}
{{- end }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "jvmpods.labels" (list .) | nindent 4 }}
spec:
  podSelector:
    matchLabels: {{- include "jvmpods.selector" . | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports:
        - port: 8443
      from:
        # A standby passes its connections on to the leader.
        - podSelector:
            matchLabels: {{- include "jvmpods.selector" . | nindent 14 }}
        - podSelector:
            matchLabels:
              jvmpods.dev/doctor: {{ quote $name }}
        - namespaceSelector:
            matchExpressions:
              - {key: kubernetes.io/metadata.name, operator: In, values: {{ toJson $taskNamespaces }}}
          podSelector:
            matchExpressions:
              - {key: jvmpods.dev/role, operator: Exists}
        {{- with $airflowNamespaces | uniq | sortAlpha }}
        - namespaceSelector:
            matchExpressions:
              - {key: kubernetes.io/metadata.name, operator: In, values: {{ toJson . }}}
        {{- end }}
        {{- with $settings.relayFrom }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    - ports:
        - port: 8080
      {{- with $settings.metricsFrom }}
      from: {{- toYaml . | nindent 8 }}
      {{- end }}
{{- range $taskNamespaces }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $name }}-tasks
  namespace: {{ quote . }}
  labels: {{- include "jvmpods.labels" (list $) | nindent 4 }}
spec:
  podSelector:
    matchExpressions:
      - {key: jvmpods.dev/role, operator: Exists}
  {{- if $settings.restrictTaskEgress }}
  policyTypes: [Ingress, Egress]
  egress:
    - to:
        - namespaceSelector:
            matchLabels:
              kubernetes.io/metadata.name: {{ quote $.Release.Namespace }}
          podSelector:
            matchLabels: {{- include "jvmpods.selector" $ | nindent 14 }}
      ports:
        - port: 8443
    {{- include "jvmpods.taskEgress" $ | nindent 4 }}
  {{- else }}
  policyTypes: [Ingress]
  {{- end }}
{{- end }}
{{- end }}
