# Generated from jvmpods_api.models by `make crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: jvmtasks.jvmpods.dev
spec:
  group: jvmpods.dev
  scope: Namespaced
  names:
    kind: JvmTask
    plural: jvmtasks
    singular: jvmtask
    shortNames:
    - jt
    categories:
    - jvmpods
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Dag
      type: string
      jsonPath: .spec.instance.dagId
    - name: Task
      type: string
      jsonPath: .spec.instance.taskId
    - name: Phase
      type: string
      jsonPath: .status.phase
    - name: Reason
      type: string
      jsonPath: .status.reason
    - name: Start
      type: string
      jsonPath: .status.start
    - name: Pod
      type: string
      jsonPath: .status.podName
    - name: Node
      type: string
      jsonPath: .status.node
      priority: 1
    - name: Message
      type: string
      jsonPath: .status.message
      priority: 1
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    schema:
      openAPIV3Schema:
        type: object
        description: One launch of an Airflow task instance, or one parse of a JAR, in a pod of its own.
        required:
        - spec
        properties:
          spec:
            properties:
              protocol:
                description: The version of the link protocol that the worker speaks.
                type: integer
              purpose:
                enum:
                - Task
                - Parse
                - Probe
                - Warm
                - Ping
                type: string
                default: Task
                description: Probe only boots a JVM, Warm only fills a pool, and Ping only reaches the relay.
              secretHash:
                description: SHA-256 of the secret with which the worker proves itself to the relay.
                pattern: ^[0-9a-f]{64}$
                type: string
              pod:
                description: All that makes one pod differ from another. Nothing in it is about a task instance.
                properties:
                  template:
                    description: A Pod's metadata and spec. The container named task is the JVM's.
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                  entrypoint:
                    description: A command that the java command is appended to, such as the image's ENTRYPOINT.
                    items:
                      type: string
                    type: array
                  javaExecutable:
                    minLength: 1
                    type: string
                  jvmArgs:
                    items:
                      type: string
                    type: array
                  mainClass:
                    type: string
                  job:
                    enum:
                    - Jar
                    - Classpath
                    - Command
                    type: string
                    description: Set for a job. With Jar, the first JAR is run. With Command, the worker sends what
                      to run.
                  jars:
                    description: In classpath order.
                    items:
                      properties:
                        path:
                          description: Relative to its volume, or to the folder of sent JARs.
                          type: string
                        fingerprint:
                          description: The size, and a hash of the ZIP central directory.
                          type: string
                        size:
                          minimum: 0
                          type: integer
                        volume:
                          minimum: 0
                          type: integer
                          description: An index into jarVolumes. Without it the JAR is sent.
                        sha256:
                          pattern: ^[0-9a-f]{64}$
                          type: string
                          description: The address of a sent JAR.
                        inImage:
                          description: The path is then an absolute entry of the classpath, and nothing is sent
                            or checked.
                          type: boolean
                      required:
                      - path
                      - fingerprint
                      - size
                      type: object
                    maxItems: 1000
                    type: array
                  jarVolumes:
                    items:
                      properties:
                        source:
                          description: A Kubernetes volume source, such as persistentVolumeClaim.
                          type: object
                          x-kubernetes-preserve-unknown-fields: true
                        subPath:
                          type: string
                          description: The folder of the volume that the worker sees.
                        workerPath:
                          description: Where the worker sees it.
                          type: string
                      required:
                      - source
                      - workerPath
                      type: object
                    type: array
                  files:
                    description: Text files for the task container, by absolute path.
                    type: object
                    additionalProperties:
                      type: string
                  trees:
                    description: In the order in which they are unpacked.
                    items:
                      description: Files that are sent as one tar archive, through the same cache as JARs.
                      properties:
                        path:
                          description: The absolute path of their folder in the task container.
                          type: string
                        sha256:
                          pattern: ^[0-9a-f]{64}$
                          type: string
                        size:
                          description: Of the archive.
                          minimum: 0
                          type: integer
                        isFile:
                          description: The archive then has one file, and the path is that file's own.
                          type: boolean
                      required:
                      - path
                      - sha256
                      - size
                      type: object
                    maxItems: 200
                    type: array
                  contentPaths:
                    description: The absolute paths of the files whose text a job's worker sends.
                    items:
                      type: string
                    maxItems: 200
                    type: array
                  workingDir:
                    type: string
                    description: The absolute path of the folder in which the program starts, if that is not the
                      container's.
                  expandsVariables:
                    type: boolean
                    description: Set if $(NAME) in what the worker sends is expanded, as in a container's.
                  sparkDriver:
                    type: boolean
                    description: Set if the job creates executor pods, which needs a namespace whose policy has
                      spark.
                  imageHasShell:
                    default: true
                    type: boolean
                  preload:
                    default: true
                    description: Whether a pool's JVMs load the SDK's classes while they boot.
                    type: boolean
                  classArchive:
                    type: boolean
                    description: False keeps its pods from making or using a class-data archive.
                  startupTimeoutSeconds:
                    default: 30
                    maximum: 31622400
                    minimum: 0
                    type: number
                  reconnectTimeoutSeconds:
                    default: 240
                    maximum: 31622400
                    minimum: 0
                    type: number
                required:
                - template
                - javaExecutable
                - jars
                type: object
              instance:
                description: The Airflow task instance.
                properties:
                  id:
                    description: Its UUID, which changes with each try.
                    type: string
                  key:
                    description: The same for all its tries.
                    pattern: ^[0-9a-f]{1,63}$
                    type: string
                  dagId:
                    type: string
                  taskId:
                    type: string
                  runId:
                    type: string
                  mapIndex:
                    default: -1
                    type: integer
                  tryNumber:
                    default: 1
                    type: integer
                required:
                - id
                - key
                - dagId
                - taskId
                - runId
                type: object
              warm:
                description: Asks for a JvmPool of such pods.
                properties:
                  pods:
                    minimum: 1
                    type: integer
                  idleTimeoutSeconds:
                    maximum: 31622400
                    minimum: 0
                    type: number
                  maxAgeSeconds:
                    maximum: 31622400
                    minimum: 0
                    type: number
                  lineage:
                    description: Shared by the pools that succeed each other as JARs and settings change.
                    pattern: ^[0-9a-f]{1,63}$
                    type: string
                required:
                - pods
                - idleTimeoutSeconds
                - maxAgeSeconds
                - lineage
                type: object
              durable:
                description: Whether a later worker may join the JVM. Each worker tells the sidecar how long to
                  wait for one.
                type: boolean
              podMetadata:
                properties:
                  labels:
                    type: object
                    additionalProperties:
                      type: string
                  annotations:
                    type: object
                    additionalProperties:
                      type: string
                type: object
                description: What the pod gains with this task. It is no part of the recipe, and so splits no pool.
              keepPod:
                enum:
                - Always
                - OnFailure
                - Never
                type: string
                description: Whether the pod stays after the task. Unset, a failed one stays if it has something
                  to inspect.
              launchTimeoutSeconds:
                default: 300
                maximum: 31622400
                minimum: 0
                type: number
              ttlSecondsAfterFinished:
                default: 3600
                description: How long a failed JvmTask stays. One that succeeds is deleted at once, unless keepPod
                  is Always.
                maximum: 31622400
                minimum: 0
                type: number
            required:
            - protocol
            - secretHash
            - pod
            type: object
            x-kubernetes-validations:
            - rule: self == oldSelf
              message: the spec of a JvmTask is immutable
            - rule: self.purpose != 'Task' || has(self.instance)
              message: purpose Task needs instance
            - rule: self.purpose != 'Warm' || has(self.warm)
              message: purpose Warm needs warm
          status:
            properties:
              phase:
                enum:
                - Pending
                - Ready
                - Running
                - Succeeded
                - Failed
                type: string
                default: Pending
                x-kubernetes-validations:
                - rule: self == oldSelf || !(oldSelf in ['Succeeded', 'Failed'])
                  message: Succeeded and Failed are final
              reason:
                type: string
                description: See the troubleshooting page.
              message:
                type: string
              since:
                format: date-time
                type: string
                description: When the reason last changed.
              retryable:
                type: boolean
                description: Whether another try could succeed, once the phase is Failed.
              podName:
                type: string
                description: Of the pod that has the task, or is to get it.
              podUid:
                type: string
              node:
                type: string
              imageId:
                type: string
                description: The image of the task's container, with its digest, once the kubelet has reported it.
              start:
                enum:
                - Warm
                - Cold
                type: string
              podsLost:
                default: 0
                description: Pods that went away before they had the task, and were replaced.
                type: integer
              bootSeconds:
                type: number
                description: From the start of java until it connected.
              classArchive:
                type: boolean
                description: Set if the JVM was given a class-data archive.
              exitCode:
                type: integer
              outputHeld:
                type: boolean
                description: Set while the sidecar holds the output of a JVM that ended before it had its task.
              holder:
                type: integer
                description: 'Of a durable task: the number of the worker that holds it, from 0.'
              detachTimeoutSeconds:
                type: number
                description: For how long a durable task outlasts that worker.
              executorProblems:
                items:
                  properties:
                    reason:
                      type: string
                    message:
                      description: About one of the executors.
                      type: string
                    executors:
                      default: 1
                      description: How many have this reason.
                      type: integer
                    since:
                      format: date-time
                      type: string
                  required:
                  - reason
                  - message
                  - since
                  type: object
                type: array
                description: 'Of a Spark driver: why executors wait, and why others were lost, until a worker has
                  heard that.'
              fencedUntil:
                format: date-time
                type: string
                description: Set while the JVM of a failed task may still be running. The next try waits for it.
              relay:
                description: How the worker reaches the operator.
                properties:
                  url:
                    type: string
                  ca:
                    description: The PEM certificates to trust.
                    type: string
                  operatorVersion:
                    type: string
                  workerGraceSeconds:
                    type: number
                    description: How long the operator waits for a worker that it does not hear from.
                required:
                - url
                - ca
                - operatorVersion
                type: object
              conditions:
                items:
                  properties:
                    type:
                      type: string
                    status:
                      enum:
                      - 'True'
                      - 'False'
                      type: string
                    reason:
                      type: string
                    lastTransitionTime:
                      format: date-time
                      type: string
                    observedGeneration:
                      type: integer
                  required:
                  - type
                  - status
                  - reason
                  - lastTransitionTime
                  type: object
                type: array
                x-kubernetes-list-type: map
                x-kubernetes-list-map-keys:
                - type
            type: object
