apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "copilot.metadata" . | nindent 2 }}
  annotations: {{ toJson .Values.serviceAccount.annotations }}
