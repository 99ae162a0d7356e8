{{- define "copilot.name" -}}
{{- contains .Chart.Name .Release.Name | ternary .Release.Name (printf "%s-%s" .Release.Name .Chart.Name) | trunc 63 | trimSuffix "-" -}}
{{- end }}

{{- define "copilot.image" -}}
{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion | toJson | trimAll "\"" }}
{{- end }}

{{- define "copilot.selector" -}}
app.kubernetes.io/name: {{ .Chart.Name }}
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "copilot.metadata" -}}
name: {{ include "copilot.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "copilot.selector" . | nindent 2 }}
  app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
  app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{/* Settings are passed as flags rather than variables, since the service refuses a mistyped flag. */}}
{{- define "copilot.args" -}}
- serve
- --listen=0.0.0.0:50051
{{- if .Values.metrics.enabled }}
- --metrics-listen=0.0.0.0:{{ .Values.metrics.port }}
{{- end }}
{{- if .Values.tls.existingSecret }}
- --tls-cert=/tls/tls.crt
- --tls-key=/tls/tls.key
{{- end }}
{{- if .Values.tls.mutual }}
{{- $_ := required "tls.mutual needs tls.existingSecret" .Values.tls.existingSecret }}
- --tls-client-ca=/tls/ca.crt
{{- end }}
{{- range $name, $value := .Values.settings }}
{{- if regexMatch "^(database|database-direct-url|operator-key|encryption-key|listen|metrics-listen|tls-.*)$" $name }}
{{- fail (printf "settings.%s is the chart's to set: see existingSecret, service, metrics and tls in values.yaml" $name) }}
{{- else if kindIs "string" $value }}
{{- /* Kubernetes would expand $(NAME), and turns $$ back into $. */}}
- {{ printf "--%s=%s" $name (replace "$" "$$" $value) | toJson }}
{{- else if not (kindIs "bool" $value) }}
{{- /* Printed plainly, a million would be 1e+06. */}}
- --{{ $name }}={{ toJson $value }}
{{- else }}
- --{{ ternary "" "no-" $value }}{{ $name }}
{{- end }}
{{- end }}
{{- end }}

{{/* Renders a probe. It takes a list of the values and the name of a health service. */}}
{{- define "copilot.probe" -}}
{{- if (first .).tls.existingSecret -}}
tcpSocket: {port: 50051}
{{- else -}}
grpc: {port: 50051, service: {{ last . }}}
{{- end }}
timeoutSeconds: 3
{{- end }}
