{{- /* The grace period covers the wait before SIGTERM, the drain, and time to hand turns over. */ -}}
{{- $grace := addf .Values.preStopSeconds (index .Values.settings "drain-seconds") 10 | ceil | int -}}
{{- $annotations := dict -}}
{{- if .Values.metrics.enabled -}}
{{- $annotations = dict "prometheus.io/scrape" "true" "prometheus.io/port" (toString .Values.metrics.port) -}}
{{- end -}}
{{- $labels := dict -}}
{{- if .Values.istio.enabled -}}
{{- /* The service needs its sidecar to reach the database, from its first moment to its last. */ -}}
{{- $proxy := dict "holdApplicationUntilProxyStarts" true "terminationDrainDuration" (printf "%ds" (sub $grace 2)) -}}
{{- $_ := set $annotations "proxy.istio.io/config" (toJson $proxy) -}}
{{- $_ := set $labels "sidecar.istio.io/inject" "true" -}}
{{- end -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "copilot.metadata" . | nindent 2 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ .Values.replicas }}
  {{- end }}
  strategy:
    rollingUpdate: {maxUnavailable: 0, maxSurge: 1}
  selector:
    matchLabels:
      {{- include "copilot.selector" . | nindent 6 }}
  template:
    metadata:
      labels:
        {{- merge (include "copilot.selector" . | fromYaml) .Values.podLabels $labels | toYaml | nindent 8 }}
      annotations:
        {{- merge (dict) .Values.podAnnotations $annotations | toYaml | nindent 8 }}
    spec:
      serviceAccountName: {{ include "copilot.name" . }}
      automountServiceAccountToken: false
      # Service links would be variables that begin with WORKFLOW_COPILOT_, like the settings.
      enableServiceLinks: false
      terminationGracePeriodSeconds: {{ $grace }}
      securityContext:
        runAsNonRoot: true
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: copilot
          image: {{ include "copilot.image" . | quote }}
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args:
            {{- include "copilot.args" . | nindent 12 }}
          envFrom:
            - secretRef: {name: {{ .Values.existingSecret | quote }}}
          env:
            # This key is named explicitly, so that a Secret without it cannot leave each pod with a SQLite of its own.
            - name: WORKFLOW_COPILOT_DATABASE
              valueFrom:
                secretKeyRef: {name: {{ .Values.existingSecret | quote }}, key: WORKFLOW_COPILOT_DATABASE}
            {{- with .Values.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: grpc, containerPort: 50051}
            {{- if .Values.metrics.enabled }}
            - {name: metrics, containerPort: {{ .Values.metrics.port }}}
            {{- end }}
          startupProbe:
            {{- include "copilot.probe" (list .Values "liveness") | nindent 12 }}
            periodSeconds: 2
            failureThreshold: 60
          livenessProbe:
            {{- include "copilot.probe" (list .Values "liveness") | nindent 12 }}
            periodSeconds: 10
          readinessProbe:
            {{- include "copilot.probe" (list .Values "readiness") | nindent 12 }}
            periodSeconds: 3
          lifecycle:
            preStop:
              exec: {command: [sleep, {{ .Values.preStopSeconds | quote }}]}
          # A refusal to start is one line in the log; this shows it in `kubectl describe`.
          terminationMessagePolicy: FallbackToLogsOnError
          securityContext:
            readOnlyRootFilesystem: true
            allowPrivilegeEscalation: false
            capabilities: {drop: [ALL]}
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          {{- $mounts := .Values.volumeMounts }}
          {{- $volumes := .Values.volumes }}
          {{- with .Values.tls.existingSecret }}
          {{- $mounts = append $mounts (dict "name" "tls" "mountPath" "/tls" "readOnly" true) }}
          {{- $volumes = append $volumes (dict "name" "tls" "secret" (dict "secretName" .)) }}
          {{- end }}
          volumeMounts: {{ toJson $mounts }}
      volumes: {{ toJson $volumes }}
      imagePullSecrets: {{ toJson .Values.image.pullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      affinity: {{ toJson .Values.affinity }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "copilot.selector" . | nindent 14 }}
