image:
  repository: recallq  # where you pushed the image of deploy/Dockerfile
  tag: ""  # default: the chart's appVersion
  pullPolicy: IfNotPresent
imagePullSecrets: []
serviceAccountName: ""  # an existing one, such as one that is bound to an AWS role

kafka:
  bootstrapServers: kafka:9092
  eventsTopic: ""  # default: NAMESPACE.events
  tls: false  # a CA, a client certificate or an AWS region implies it
  caSecret: ""  # a Secret with ca.crt
  clientCertSecret: ""  # a Secret with tls.crt and tls.key
  sasl:
    mechanism: ""  # PLAIN, SCRAM-SHA-256, SCRAM-SHA-512 or OAUTHBEARER
    secret: ""  # a Secret with username and password: for OAuth, the client's id and secret
    oauth:
      tokenUrl: ""
      scope: ""  # separated by spaces
      extensions: ""  # NAME=VALUE,NAME=VALUE
    awsRegion: ""  # OAUTHBEARER for MSK with IAM, in place of the Secret and the token URL

redis:
  urlSecret:  # the URL may hold a password, so it is never a value
    name: recallq-redis
    key: url

# The prefix of topics and keys, and the consumer group. Not the Kubernetes namespace.
namespace: recallq
# A model's name, or the content of a model file: --set-file modelFile=model.json
model: adaptive
modelFile: ""

# Further settings, such as RECALLQ_QUEUE_SIZE: 20. Secret ones go through envFrom.
env: {}
envFrom: []
volumes: []
volumeMounts: []

replicas: 2  # without autoscaling
autoscaling:
  enabled: false  # needs KEDA
  minReplicas: 1  # never 0: refreshes fall due while the lag is zero
  maxReplicas: 12  # KEDA stops at the number of partitions
  lagPerReplica: 20000

disruptionBudget:
  maxUnavailable: 1

podMonitor:
  enabled: false  # needs the Prometheus Operator
  labels: {}

# A replica uses one core, and up to 700 MB with the default RECALLQ_CACHE_MB of 300. Add to the
# request and the limit what you add to that setting.
resources:
  requests: {cpu: 500m, memory: 768Mi}
  limits: {memory: 1Gi}
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
