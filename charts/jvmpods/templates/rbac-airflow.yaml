{{- /*
The names do not depend on the release's, so Helm refuses a second release that would serve the same
namespace. Two operators would each start a pod for every task.
*/}}
{{- range include "jvmpods.namespaces" . | fromJsonArray }}
{{- $subjects := include "jvmpods.airflowSubjects" (list $ .) | fromJsonArray }}
{{- if $.Values.doctor.enabled }}
{{- $doctor := printf "%s-doctor" (include "jvmpods.name" $) }}
{{- $subjects = append $subjects (dict "kind" "ServiceAccount" "namespace" $.Release.Namespace "name" $doctor) }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: jvmpods-airflow
  namespace: {{ quote . }}
  labels: {{- include "jvmpods.labels" (list $) | nindent 4 }}
rules:
  - apiGroups: [jvmpods.dev]
    resources: [jvmtasks]
    verbs: [create, get, list, patch, delete]
  - apiGroups: [jvmpods.dev]
    resources: [jvmpools]
    verbs: [get, list]
  {{- if has . (include "jvmpods.sparkNamespaces" $ | fromJsonArray) }}
  # For the doctor's check that a namespace with Spark's rights enforces a Pod Security level.
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: [{{ quote . }}]
    verbs: [get]
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [rolebindings]
    resourceNames: [jvmpods-spark]
    verbs: [get]
  {{- end }}
{{- if $subjects }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: jvmpods-airflow
  namespace: {{ quote . }}
  labels: {{- include "jvmpods.labels" (list $) | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: jvmpods-airflow
subjects: {{- toYaml $subjects | nindent 2 }}
{{- end }}
{{- end }}
