{{- $name := include "jvmpods.name" . }}
{{- with .Values.metrics }}
{{- if .serviceMonitor.enabled }}
---
# Not a port of the relay's Service, which may be a load balancer.
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}-metrics
  namespace: {{ quote $.Release.Namespace }}
  labels: {{- include "jvmpods.labels" (list $ (dict "app.kubernetes.io/component" "metrics")) | nindent 4 }}
spec:
  selector: {{- include "jvmpods.selector" $ | nindent 4 }}
  ports:
    - {name: http-metrics, port: 8080, targetPort: http-metrics}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  name: {{ $name }}
  namespace: {{ quote $.Release.Namespace }}
  labels: {{- include "jvmpods.labels" (list $ .serviceMonitor.labels) | nindent 4 }}
spec:
  selector:
    matchLabels:
      app.kubernetes.io/name: jvmpods
      app.kubernetes.io/instance: {{ quote $.Release.Name }}
      app.kubernetes.io/component: metrics
  endpoints:
    - port: http-metrics
      interval: {{ .serviceMonitor.interval }}
{{- end }}
{{- if .alerts.enabled }}
{{- $ours := printf "namespace=%q" $.Release.Namespace }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  name: {{ $name }}
  namespace: {{ quote $.Release.Namespace }}
  labels: {{- include "jvmpods.labels" (list $ .alerts.labels) | nindent 4 }}
{{- $rules := $.Files.Get "files/alerts.yaml" | replace "job=~\".+\"" $ours | fromYaml }}
{{- range (first $rules.groups).rules }}
{{- $_ := set .labels "namespace" $.Release.Namespace }}
{{- end }}
spec: {{- toYaml $rules | nindent 2 }}
{{- end }}
{{- if .dashboard.enabled }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-dashboard
  namespace: {{ quote $.Release.Namespace }}
  labels: {{- include "jvmpods.labels" (list $ .dashboard.labels) | nindent 4 }}
  {{- with .dashboard.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
data:
  jvmpods.json: | {{- $.Files.Get "files/dashboard.json" | trim | nindent 4 }}
{{- end }}
{{- end }}
