apiVersion: v2
name: jvmpods
description: Runs Apache Airflow's Java tasks in Kubernetes pods
type: application
version: 0.1.0
appVersion: "0.1.0"
kubeVersion: ">=1.30.0-0"
keywords: [airflow, java, operator]
annotations:
  artifacthub.io/license: Apache-2.0
