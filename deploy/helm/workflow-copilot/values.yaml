image:
  # Where you pushed the image that the Dockerfile builds.
  repository: workflow-copilot
  # The image's tag. The default is the chart's appVersion.
  tag: ""
  pullPolicy: IfNotPresent
  pullSecrets: []

# A Secret that you create. Each of its keys becomes a variable. It must hold WORKFLOW_COPILOT_DATABASE
# (postgresql://...), and usually holds WORKFLOW_COPILOT_OPERATOR_KEY, ANTHROPIC_API_KEY and SKYVERN_API_KEY.
# To store organizations' Skyvern keys, it needs WORKFLOW_COPILOT_ENCRYPTION_KEY.
# Behind a pooler, it may hold WORKFLOW_COPILOT_DATABASE_DIRECT_URL.
existingSecret: workflow-copilot

# Flags of `workflow-copilot serve`, without the dashes. One that does not exist stops start-up.
settings:
  drain-seconds: 10
  # model: claude-sonnet-5-6
  # skyvern-url: http://skyvern:8000
  # organization-header: x-organization
  # mesh-daily-token-quota: 5000000

# More variables, in Kubernetes' own form.
env: []
  # - name: OTEL_EXPORTER_OTLP_ENDPOINT
  #   value: http://collector:4317

# The number of pods, unless autoscaling is on.
replicas: 2
autoscaling:
  enabled: false
  minReplicas: 2
  maxReplicas: 10
  cpuPercent: 70
disruptionBudget:
  enabled: true
  maxUnavailable: 1
# How long a pod that is being stopped goes on serving, so that proxies can take it off their lists.
preStopSeconds: 5

# A replica is one event loop: add replicas, not cores. Each worker's memory cap is derived from the limit.
resources:
  requests: {cpu: 500m, memory: 512Mi}
  limits: {memory: 4Gi}

service:
  type: ClusterIP
  port: 50051
  # Lets a client with no mesh find every pod in DNS and spread its calls. The port is then always 50051.
  headless: false
  annotations: {}

tls:
  # A kubernetes.io/tls Secret. The kubelet's gRPC probes have no TLS, so the probes become TCP ones.
  existingSecret: ""
  # Require client certificates signed by that Secret's ca.crt.
  mutual: false

metrics:
  enabled: true
  port: 9464
  # A PodMonitor for the Prometheus Operator. The prometheus.io annotations are set either way.
  podMonitor:
    enabled: false
    labels: {}

istio:
  enabled: false
  # The timeout of every call but the streams, which have none.
  unaryTimeout: 300s
  # Offers gRPC and gRPC-Web at a Gateway of yours, with the routes of deploy/envoy.yaml.
  gateway:
    # The Gateway's name, such as istio-system/public.
    name: ""
    hosts: []
    # Set this only if the Gateway itself drops each caller's organization header, and then sets its own.
    setsOrganizationHeader: false

serviceAccount:
  # The service account's annotations, such as the cloud identity for Bedrock or Vertex.
  annotations: {}

podAnnotations: {}
podLabels: {}
nodeSelector: {}
tolerations: []
affinity: {}
# More volumes, such as a ConfigMap for activity-rules-file.
volumes: []
volumeMounts: []
