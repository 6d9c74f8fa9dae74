{{- define "recallq.name" -}}
{{- $name := ternary .Release.Name (printf "%s-recallq" .Release.Name) (contains "recallq" .Release.Name) -}}
{{- $name | trunc 54 | trimSuffix "-" -}}
{{- end }}

{{- define "recallq.selector" -}}
app.kubernetes.io/name: recallq
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "recallq.labels" -}}
{{ include "recallq.selector" . }}
app.kubernetes.io/version: {{ .Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ .Release.Service }}
{{- end }}

{{- define "recallq.eventsTopic" -}}
{{- .Values.kafka.eventsTopic | default (printf "%s.events" .Values.namespace) -}}
{{- end }}

{{- define "recallq.kafkaTls" -}}
{{- with .Values.kafka }}{{ or .tls .caSecret .clientCertSecret .sasl.awsRegion | empty | not }}{{ end -}}
{{- end }}

{{- define "recallq.checkSasl" -}}
{{- $usesTokens := eq .mechanism "OAUTHBEARER" }}
{{- $hasTokenSource := or .oauth.tokenUrl .awsRegion }}
{{- if and $hasTokenSource (not $usesTokens) }}
{{- fail "kafka.sasl.oauth and kafka.sasl.awsRegion need the mechanism OAUTHBEARER" }}
{{- else if and $usesTokens (not $hasTokenSource) }}
{{- fail "OAUTHBEARER needs kafka.sasl.oauth.tokenUrl or kafka.sasl.awsRegion" }}
{{- else if and .awsRegion (or .secret .oauth.tokenUrl) }}
{{- fail "kafka.sasl.awsRegion takes no Secret and no token URL" }}
{{- else if and .mechanism (not .secret) (not .awsRegion) }}
{{- fail "kafka.sasl.mechanism needs kafka.sasl.secret" }}
{{- else if and .secret (not .mechanism) }}
{{- fail "kafka.sasl.secret needs kafka.sasl.mechanism" }}
{{- end }}
{{- end }}

{{- define "recallq.env" -}}
- {name: RECALLQ_HTTP, value: "0.0.0.0:6066"}
- {name: RECALLQ_NAMESPACE, value: {{ .Values.namespace | quote }}}
- {name: RECALLQ_EVENTS_TOPIC, value: {{ include "recallq.eventsTopic" . | quote }}}
- {name: RECALLQ_MODEL, value: {{ ternary .Values.model "/etc/recallq/model/model.json" (empty .Values.modelFile) | quote }}}
- {name: RECALLQ_REDIS, valueFrom: {secretKeyRef: {{ toJson .Values.redis.urlSecret }}}}
- {name: RECALLQ_KAFKA_TLS, value: {{ include "recallq.kafkaTls" . | quote }}}
{{- with .Values.kafka }}
- {name: RECALLQ_KAFKA, value: {{ .bootstrapServers | quote }}}
{{- if .caSecret }}
- {name: RECALLQ_KAFKA_CA_FILE, value: /etc/recallq/kafka-ca/ca.crt}
{{- end }}
{{- if .clientCertSecret }}
- {name: RECALLQ_KAFKA_CERT_FILE, value: /etc/recallq/kafka-client/tls.crt}
- {name: RECALLQ_KAFKA_KEY_FILE, value: /etc/recallq/kafka-client/tls.key}
{{- end }}
{{- include "recallq.checkSasl" .sasl }}
{{- with .sasl.mechanism }}
- {name: RECALLQ_KAFKA_SASL_MECHANISM, value: {{ . }}}
{{- end }}
{{- with .sasl.secret }}
- {name: RECALLQ_KAFKA_USERNAME, valueFrom: {secretKeyRef: {name: {{ quote . }}, key: username}}}
- {name: RECALLQ_KAFKA_PASSWORD, valueFrom: {secretKeyRef: {name: {{ quote . }}, key: password}}}
{{- end }}
{{- with .sasl.oauth.tokenUrl }}
- {name: RECALLQ_KAFKA_OAUTH_TOKEN_URL, value: {{ quote . }}}
{{- end }}
{{- with .sasl.oauth.scope }}
- {name: RECALLQ_KAFKA_OAUTH_SCOPE, value: {{ quote . }}}
{{- end }}
{{- with .sasl.oauth.extensions }}
- {name: RECALLQ_KAFKA_OAUTH_EXTENSIONS, value: {{ quote . }}}
{{- end }}
{{- with .sasl.awsRegion }}
- {name: RECALLQ_KAFKA_AWS_REGION, value: {{ quote . }}}
{{- end }}
{{- end }}
{{- range $name, $value := .Values.env }}
- {name: {{ $name | quote }}, value: {{ kindIs "string" $value | ternary $value (toJson $value) | quote }}}
{{- end }}
{{- end }}
