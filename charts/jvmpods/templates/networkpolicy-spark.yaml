{{- $settings := .Values.networkPolicy }}
{{- $namespaces := include "jvmpods.sparkNamespaces" . | fromJsonArray }}
{{- if and $namespaces $settings.restrictTaskEgress (not $settings.apiServerEgress) }}
{{- fail "networkPolicy.restrictTaskEgress would cut Spark's drivers off from the API server. Set networkPolicy.apiServerEgress to its addresses and port, which `kubectl get endpointslice kubernetes --namespace default` shows." }}
{{- end }}
{{- if $settings.enabled }}
{{- $name := include "jvmpods.name" . }}
{{- $drivers := dict "podSelector" (dict "matchLabels" (dict "jvmpods.dev/spark" "driver")) }}
{{- $executors := dict "podSelector" (dict "matchLabels" (dict "jvmpods.dev/spark" "executor")) }}
{{- range $namespaces }}
---
# A driver is a task pod, so this adds to that policy.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $name }}-drivers
  namespace: {{ quote . }}
  labels: {{- include "jvmpods.labels" (list $) | nindent 4 }}
spec:
  podSelector: {{ toJson $drivers.podSelector }}
  ingress:
    - from: [{{ toJson $executors }}]
      ports:
        - port: 7078
        - port: 7079
  {{- if $settings.restrictTaskEgress }}
  policyTypes: [Ingress, Egress]
  egress:
    - to: [{{ toJson $executors }}]
    {{- toYaml $settings.apiServerEgress | nindent 4 }}
  {{- else }}
  policyTypes: [Ingress]
  {{- end }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: {{ $name }}-executors
  namespace: {{ quote . }}
  labels: {{- include "jvmpods.labels" (list $) | nindent 4 }}
spec:
  podSelector: {{ toJson $executors.podSelector }}
  # On any port, since an executor takes one that is free.
  ingress:
    - from: [{{ toJson $drivers }}, {{ toJson $executors }}]
  {{- if $settings.restrictTaskEgress }}
  policyTypes: [Ingress, Egress]
  egress:
    - to: [{{ toJson $drivers }}, {{ toJson $executors }}]
    {{- include "jvmpods.taskEgress" $ | nindent 4 }}
  {{- else }}
  policyTypes: [Ingress]
  {{- end }}
{{- end }}
{{- end }}
