# Generated from jvmpods_api.models by `make crds`.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: jvmpools.jvmpods.dev
spec:
  group: jvmpods.dev
  scope: Namespaced
  names:
    kind: JvmPool
    plural: jvmpools
    singular: jvmpool
    shortNames:
    - jp
    categories:
    - jvmpods
  versions:
  - name: v1alpha1
    served: true
    storage: true
    subresources:
      status: {}
      scale:
        specReplicasPath: .spec.replicas
        statusReplicasPath: .status.replicas
        labelSelectorPath: .status.selector
    additionalPrinterColumns:
    - name: Desired
      type: integer
      jsonPath: .spec.replicas
    - name: Ready
      type: integer
      jsonPath: .status.ready
    - name: Busy
      type: integer
      jsonPath: .status.busy
    - name: Reason
      type: string
      jsonPath: .status.reason
    - name: Main-Class
      type: string
      jsonPath: .spec.pod.mainClass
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
        description: Pods whose JVMs have booted and wait for a task. Each serves one task.
        required:
        - spec
        properties:
          spec:
            properties:
              replicas:
                description: Idle JVMs to keep booted.
                minimum: 0
                type: integer
              idleTimeoutSeconds:
                default: 3600
                description: The pool goes after this long without a task.
                maximum: 31622400
                minimum: 0
                type: number
              maxAgeSeconds:
                default: 900
                description: An idle pod is replaced at this age.
                maximum: 31622400
                minimum: 0
                type: number
              lineage:
                description: Of the pools that share it, only the one last used is kept.
                pattern: ^[0-9a-f]{1,63}$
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
                x-kubernetes-validations:
                - rule: self == oldSelf
                  message: the pod of a JvmPool is immutable
            required:
            - replicas
            - lineage
            - pod
            type: object
          status:
            properties:
              replicas:
                default: 0
                description: Unclaimed pods, ready or not.
                type: integer
              ready:
                default: 0
                type: integer
              busy:
                default: 0
                description: Pods of the same kind that have a task.
                type: integer
              selector:
                type: string
              reason:
                type: string
              message:
                type: string
              lastUsed:
                format: date-time
                type: string
              observedGeneration:
                type: integer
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
