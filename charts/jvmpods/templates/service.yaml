apiVersion: v1
kind: Service
metadata:
  name: {{ include "jvmpods.name" . }}
  namespace: {{ quote .Release.Namespace }}
  labels: {{- include "jvmpods.labels" (list . (dict "app.kubernetes.io/component" "relay")) | nindent 4 }}
  {{- with .Values.service.annotations }}
  annotations: {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .Values.service.type }}
  {{- with .Values.service.loadBalancerSourceRanges }}
  loadBalancerSourceRanges: {{- toYaml . | nindent 4 }}
  {{- end }}
  selector: {{- include "jvmpods.selector" . | nindent 4 }}
  ports:
    # The name tells Istio to pass the bytes on as they are.
    - {name: tls-relay, port: 8443, targetPort: tls-relay}
