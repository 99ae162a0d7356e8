apiVersion: v1
kind: Service
metadata:
  {{- include "copilot.metadata" . | nindent 2 }}
  annotations: {{ toJson .Values.service.annotations }}
spec:
  type: {{ .Values.service.type }}
  {{- if .Values.service.headless }}
  clusterIP: None
  {{- end }}
  selector:
    {{- include "copilot.selector" . | nindent 4 }}
  ports:
    - name: grpc
      port: {{ .Values.service.port }}
      targetPort: grpc
      # Tells a mesh to balance calls, not connections. It cannot see into the service's own TLS.
      appProtocol: {{ empty .Values.tls.existingSecret | ternary "grpc" "tls" }}
