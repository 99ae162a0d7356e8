{{- with .Values.istio.gateway -}}
{{- if .name -}}
{{- if not (and $.Values.istio.enabled .hosts) -}}
{{- fail "istio.gateway.name needs istio.enabled and istio.gateway.hosts" -}}
{{- end -}}
{{- $host := include "copilot.name" $ -}}
{{- $header := get $.Values.settings "organization-header" -}}
apiVersion: networking.istio.io/v1
kind: VirtualService
metadata:
  {{- include "copilot.metadata" $ | fromYaml | merge (dict "name" (print $host "-gateway")) | toYaml | nindent 2 }}
spec:
  gateways: [{{ .name | quote }}]
  hosts: {{ toJson .hosts }}
  http:
    # AdminService has no route. Operators call from inside the mesh.
    - name: api
      match:
        {{- range $service := list "Copilot" "Account" "Activity" "Conversion" "Event" "Workflow" }}
        - uri: {prefix: /workflow_copilot.v1.{{ $service }}Service/}
          withoutHeaders:
            sec-fetch-site: {regex: cross-site|same-site}
        {{- end }}
      {{- if and $header (not .setsOrganizationHeader) }}
      headers:
        request:
          remove: [{{ $header | quote }}]
      {{- end }}
      route:
        - destination: {host: {{ $host }}}
      retries: {attempts: 2, retryOn: "connect-failure,refused-stream"}
{{- end }}
{{- end }}
