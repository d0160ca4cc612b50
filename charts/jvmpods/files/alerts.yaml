# Prometheus rules. The chart narrows `job=~".+"` to its own release; as it is, it suits a lone release.
groups:
  - name: jvmpods
    rules:
      - alert: JvmpodsNoLeader
        expr: absent(jvmpods_leader{job=~".+"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No jvmpods replica is working, so no Java task can start.
          description: Running tasks fail once their reconnect_timeout has passed. Look at the operator's pods and log.
      - alert: JvmpodsLaunchesFailing
        # Without the reasons that a user or the task's own code causes.
        expr: >-
          sum(rate(jvmpods_launches_total{job=~".+", purpose="task", outcome="failed",
          reason!~"Cancelled|HeapExhausted|JvmExited|NoFinalMessage|TaskTimeout"}[10m]))
          / sum(rate(jvmpods_launches_total{job=~".+", purpose="task"}[10m])) > 0.25
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Over a quarter of Java tasks fail for reasons outside their own code.
          description: "`kubectl get jvmtasks` in the task namespaces shows the reasons."
      - alert: JvmpodsTasksStuck
        expr: >-
          max(jvmpods_tasks{job=~".+", phase="pending"}) > 0
          unless sum(rate(jvmpods_start_seconds_count{job=~".+"}[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Java tasks are waiting for pods, and none has started.
          description: "`kubectl get jvmtasks` shows why: often a quota, a pull or a lack of nodes."
      - alert: JvmpodsPoolsEmpty
        expr: >-
          max(jvmpods_pool_pods{job=~".+", state="desired"}) > 0
          and max(jvmpods_pool_pods{job=~".+", state="ready"}) == 0
        for: 30m
        labels: {severity: info}
        annotations:
          summary: No warm pod is ready, so Java tasks start cold.
          description: "`kubectl get jvmpools` shows why."
      - alert: JvmpodsApiErrors
        expr: >-
          sum(rate(jvmpods_api_requests_total{job=~".+", code=~"0|401|429|5.."}[5m]))
          / sum(rate(jvmpods_api_requests_total{job=~".+"}[5m])) > 0.1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Over a tenth of the jvmpods operator's requests to Kubernetes fail.
          description: The operator's log has the API server's words.
      - alert: JvmpodsRelayRefusing
        # A load balancer's health checks count as `handshake`, and the end of any task may cause a `gone`.
        expr: sum by (cause) (rate(jvmpods_relay_refusals_total{job=~".+", cause!~"handshake|gone"}[5m])) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: The jvmpods relay keeps refusing connections, with the cause {{ $labels.cause }}.
          description: The cause `version` means that a worker and the operator do not fit.
