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
      {{- if .Values.tls.existingSecret }}
      appProtocol: tls
      {{- else if .Values.istio.gateway.name }}
      appProtocol: grpc-web  # Istio's sidecar then takes gRPC-Web as well as gRPC.
      {{- else }}
      appProtocol: grpc
      {{- end }}
