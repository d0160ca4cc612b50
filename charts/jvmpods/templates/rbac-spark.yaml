{{- $name := include "jvmpods.name" . }}
{{- range include "jvmpods.sparkNamespaces" . | fromJsonArray }}
{{- $namespace := . }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ $name }}-spark
  namespace: {{ quote . }}
  labels: {{- include "jvmpods.labels" (list $) | nindent 4 }}
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: jvmpods-spark
  namespace: {{ quote . }}
  labels: {{- include "jvmpods.labels" (list $) | nindent 4 }}
rules:
  # SparkOperator turns off Spark's use of ConfigMaps, Services and claims.
  - apiGroups: [""]
    resources: [pods]
    verbs: [get, list, watch, create, delete, deletecollection]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  # The doctor looks for this name, which so does not depend on the release's.
  name: jvmpods-spark
  namespace: {{ quote . }}
  labels: {{- include "jvmpods.labels" (list $) | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: jvmpods-spark
subjects:
  {{- range prepend ((get $.Values.taskNamespaces .).sparkServiceAccounts | default list) (printf "%s-spark" $name) | uniq }}
  - kind: ServiceAccount
    name: {{ quote . }}
    namespace: {{ quote $namespace }}
  {{- end }}
{{- end }}
