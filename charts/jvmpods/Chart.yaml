apiVersion: v2
name: jvmpods
description: Runs Apache Airflow's Java tasks in Kubernetes pods
type: application
# `make crds` writes these two from jvmpods_api.__version__.
version: "0.2.0"
appVersion: "0.2.0"
kubeVersion: ">=1.30.0-0"
keywords: [airflow, java, operator]
annotations:
  artifacthub.io/license: Apache-2.0
