{{- $name := include "jvmpods.name" . }}
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "jvmpods.labels" (list .) | nindent 4 }}
{{- range include "jvmpods.namespaces" . | fromJsonArray }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: {{ $name }}-operator
  namespace: {{ quote . }}
  labels: {{- include "jvmpods.labels" (list $) | nindent 4 }}
rules:
  - apiGroups: [jvmpods.dev]
    resources: [jvmtasks]
    verbs: [get, list, watch, delete]
  - apiGroups: [jvmpods.dev]
    resources: [jvmpools]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [jvmpods.dev]
    resources: [jvmtasks/status, jvmpools/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [pods/log]
    verbs: [get]
  - apiGroups: [""]
    resources: [pods/resize]
    verbs: [update]
  - apiGroups: [""]
    resources: [events]
    verbs: [list, watch, create]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [{{ $name }}-ca]
    verbs: [get, update]
  # RBAC cannot limit `create` by name. The operator uses it to put back an object that was deleted.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create]
  {{- if eq . $.Release.Namespace }}
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [{{ $name }}-ca]
    verbs: [get, update]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [{{ $name }}]
    verbs: [get, update]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  {{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: {{ $name }}-operator
  namespace: {{ quote . }}
  labels: {{- include "jvmpods.labels" (list $) | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: {{ $name }}-operator
subjects:
  - kind: ServiceAccount
    name: {{ $name }}
    namespace: {{ quote $.Release.Namespace }}
{{- end }}
