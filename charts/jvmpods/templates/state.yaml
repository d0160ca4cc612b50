{{- /*
The operator fills these in. They must have no `data` or `spec` here, not even an empty one: a field that the
chart does not name is one that no upgrade, rollback or GitOps sync resets.
*/}}
{{- $name := include "jvmpods.name" . }}
apiVersion: v1
kind: Secret
metadata:
  name: {{ $name }}-ca
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "jvmpods.labels" (list .) | nindent 4 }}
type: Opaque
---
apiVersion: coordination.k8s.io/v1
kind: Lease
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "jvmpods.labels" (list .) | nindent 4 }}
{{- range include "jvmpods.namespaces" . | fromJsonArray }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ $name }}-ca
  namespace: {{ quote . }}
  labels: {{- include "jvmpods.labels" (list $) | nindent 4 }}
{{- end }}
