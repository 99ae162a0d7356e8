{{- if and .Values.metrics.enabled .Values.metrics.podMonitor.enabled -}}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- merge (include "copilot.metadata" . | fromYaml) (pick .Values.metrics.podMonitor "labels") | toYaml | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "copilot.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: metrics
{{- end }}
