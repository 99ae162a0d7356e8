{{- if .Values.istio.enabled -}}
{{- if .Values.tls.existingSecret -}}
{{- fail "istio.enabled and tls.existingSecret do not go together: the sidecar does the TLS" -}}
{{- end -}}
{{- $host := include "copilot.name" . -}}
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata:
  {{- include "copilot.metadata" . | nindent 2 }}
spec:
  hosts: [{{ $host }}]
  http:
    # Streams get no timeout, which is Istio's default.
    - name: streams
      match:
        - uri: {exact: /workflow_copilot.v1.CopilotService/SendMessage}
        - uri: {exact: /workflow_copilot.v1.CopilotService/WatchTurn}
        - uri: {exact: /workflow_copilot.v1.CopilotService/RetryTurn}
        - uri: {exact: /workflow_copilot.v1.CopilotService/ResumeTurn}
        - uri: {exact: /workflow_copilot.v1.ActivityService/BackfillActivityStatuses}
        - uri: {exact: /workflow_copilot.v1.EventService/StreamEvents}
        - uri: {exact: /grpc.health.v1.Health/Watch}
      route:
        - destination: {host: {{ $host }}}
      # Retry only calls that never arrived: the mesh cannot know which others are safe to repeat.
      retries: {attempts: 2, retryOn: "connect-failure,refused-stream"}
    - name: unary
      route:
        - destination: {host: {{ $host }}}
      retries: {attempts: 2, retryOn: "connect-failure,refused-stream"}
      timeout: {{ .Values.istio.unaryTimeout }}
---
apiVersion: networking.istio.io/v1
kind: DestinationRule
metadata:
  {{- include "copilot.metadata" . | nindent 2 }}
spec:
  host: {{ $host }}
  trafficPolicy:
    # Any replica serves any turn, so nothing needs to be sticky.
    loadBalancer: {simple: LEAST_REQUEST}
{{- end }}
