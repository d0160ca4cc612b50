# The default values of chart 0.1.0, which `helm upgrade --reuse-values` puts in place of the present ones.
image: ''
imagePullPolicy: IfNotPresent
imagePullSecrets: []
fullnameOverride: ''
commonLabels: {}
crds: {install: true}
airflow:
  namespace: ''
  serviceAccounts: [airflow-worker, airflow-scheduler, airflow-dag-processor]
policy:
  serviceAccounts: [default]
  secrets: []
  claims: ['*']
  volumeTypes: [configMap, downwardAPI, emptyDir, ephemeral, image, persistentVolumeClaim, projected, secret]
  hostAccess: false
  privileged: false
taskNamespaces: {}
sidecar:
  resources:
    requests: {cpu: 25m, memory: 32Mi}
    limits: {cpu: '1', memory: 128Mi}
warm: {maxPods: 20}
jars: {maxBundleSize: 1Gi, cacheSize: 4Gi}
workerGraceSeconds: 25
ca: {rotationSeconds: 15552000, overlapSeconds: 600}
strictTls: true
logLevel: info
runAsUser: 65532
replicas: 2
podDisruptionBudget: {enabled: true}
resources:
  requests: {cpu: 100m, memory: 192Mi}
  limits: {memory: 768Mi}
podSecurityContext:
  runAsNonRoot: true
  seccompProfile: {type: RuntimeDefault}
securityContext:
  allowPrivilegeEscalation: false
  capabilities:
    drop: [ALL]
  readOnlyRootFilesystem: true
podLabels: {}
podAnnotations: {}
priorityClassName: ''
nodeSelector: {}
tolerations: []
affinity: {}
topologySpreadConstraints: []
service:
  type: ClusterIP
  annotations: {}
  loadBalancerSourceRanges: []
networkPolicy:
  enabled: false
  relayFrom: []
  metricsFrom: []
  restrictTaskEgress: false
  taskEgress: []
metrics:
  serviceMonitor:
    enabled: false
    interval: 30s
    labels: {}
  alerts:
    enabled: false
    labels: {}
  dashboard:
    enabled: false
    labels: {grafana_dashboard: '1'}
    annotations: {}
doctor:
  enabled: true
  argocdHook: false
  kwargs: {image: 'eclipse-temurin:21-jre'}
