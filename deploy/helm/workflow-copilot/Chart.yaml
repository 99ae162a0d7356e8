apiVersion: v2
name: workflow-copilot
description: A gRPC copilot that edits, checks and explains Skyvern workflows
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.27.0-0" # For gRPC probes.
