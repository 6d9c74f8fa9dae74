{{- if .Values.autoscaling.enabled }}
{{- $name := include "recallq.name" . }}
{{- $kafka := .Values.kafka }}
{{- $hasSecrets := or $kafka.caSecret $kafka.clientCertSecret $kafka.sasl.secret }}
{{- $authenticates := or $hasSecrets $kafka.sasl.awsRegion }}
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: {{ $name }}
  labels: {{- include "recallq.labels" . | nindent 4 }}
spec:
  scaleTargetRef: {name: {{ $name }}}
  minReplicaCount: {{ .Values.autoscaling.minReplicas }}
  maxReplicaCount: {{ .Values.autoscaling.maxReplicas }}
  advanced:
    horizontalPodAutoscalerConfig:
      behavior:
        # Lag falls to zero as soon as there are enough replicas, and each change is a rebalance.
        scaleDown:
          stabilizationWindowSeconds: 600
          policies: [{type: Pods, value: 1, periodSeconds: 120}]
  triggers:
    - type: kafka
      metadata:
        bootstrapServers: {{ nospace $kafka.bootstrapServers | quote }}
        consumerGroup: {{ quote .Values.namespace }}
        topic: {{ include "recallq.eventsTopic" . | quote }}
        lagThreshold: {{ .Values.autoscaling.lagPerReplica | int64 | quote }}
        offsetResetPolicy: earliest
        excludePersistentLag: "true"  # more replicas would not help in a Redis outage
        tls: {{ include "recallq.kafkaTls" . | eq "true" | ternary "enable" "disable" }}
        {{- /* KEDA before 2.18 refuses "none", so without SASL the key is left out. */}}
        {{- with $kafka.sasl.mechanism }}
        sasl: {{ get (dict "PLAIN" "plaintext" "SCRAM-SHA-256" "scram_sha256" "SCRAM-SHA-512" "scram_sha512" "OAUTHBEARER" "oauthbearer") . }}
        {{- end }}
        {{- with $kafka.sasl.awsRegion }}
        saslTokenProvider: aws_msk_iam
        awsRegion: {{ quote . }}
        {{- end }}
      {{- if $authenticates }}
      authenticationRef: {name: {{ $name }}}
      {{- end }}
{{- if $authenticates }}
---
apiVersion: keda.sh/v1alpha1
kind: TriggerAuthentication
metadata:
  name: {{ $name }}
  labels: {{- include "recallq.labels" . | nindent 4 }}
spec:
  {{- if $kafka.sasl.awsRegion }}
  podIdentity: {provider: aws}
  {{- end }}
  {{- if $kafka.sasl.oauth.tokenUrl }}
  # KEDA takes these from no trigger's metadata, but can read them from the worker's environment.
  env:
    - {parameter: oauthTokenEndpointUri, name: RECALLQ_KAFKA_OAUTH_TOKEN_URL}
    {{- if $kafka.sasl.oauth.scope }}
    - {parameter: scopes, name: RECALLQ_KAFKA_OAUTH_SCOPE}
    {{- end }}
    {{- if $kafka.sasl.oauth.extensions }}
    - {parameter: oauthExtensions, name: RECALLQ_KAFKA_OAUTH_EXTENSIONS}
    {{- end }}
  {{- end }}
  {{- if $hasSecrets }}
  secretTargetRef:
    {{- with $kafka.caSecret }}
    - {parameter: ca, name: {{ quote . }}, key: ca.crt}
    {{- end }}
    {{- with $kafka.clientCertSecret }}
    - {parameter: cert, name: {{ quote . }}, key: tls.crt}
    - {parameter: key, name: {{ quote . }}, key: tls.key}
    {{- end }}
    {{- with $kafka.sasl.secret }}
    - {parameter: username, name: {{ quote . }}, key: username}
    - {parameter: password, name: {{ quote . }}, key: password}
    {{- end }}
  {{- end }}
{{- end }}
{{- end }}
