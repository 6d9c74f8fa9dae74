apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ include "recallq.name" . }}
  labels: {{- include "recallq.labels" . | nindent 4 }}
spec:
  {{- if not .Values.autoscaling.enabled }}
  replicas: {{ .Values.replicas }}
  {{- end }}
  strategy:
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
  selector:
    matchLabels: {{- include "recallq.selector" . | nindent 6 }}
  template:
    metadata:
      labels: {{- include "recallq.labels" . | nindent 8 }}
      annotations:
        checksum/model: {{ sha256sum .Values.modelFile | quote }}
        {{- with .Values.podAnnotations }}{{ toYaml . | nindent 8 }}{{ end }}
    spec:
      {{- with .Values.serviceAccountName }}
      serviceAccountName: {{ quote . }}
      {{- end }}
      automountServiceAccountToken: false
      enableServiceLinks: false  # a Service named recallq-... would add RECALLQ_* variables
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        runAsUser: 10001
        runAsGroup: 10001
        fsGroup: 10001
        seccompProfile: {type: RuntimeDefault}
      containers:
        - name: worker
          image: "{{ .Values.image.repository }}:{{ .Values.image.tag | default .Chart.AppVersion }}"
          imagePullPolicy: {{ .Values.image.pullPolicy }}
          args: [worker]
          env: {{- include "recallq.env" . | nindent 12 }}
          envFrom: {{ toJson .Values.envFrom }}
          ports:
            - {name: http, containerPort: 6066}
          # Two minutes cover an upgrade's wait for older replicas, and compiling if need be.
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          resources: {{ toJson .Values.resources }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - {name: tmp, mountPath: /tmp}
            {{- if .Values.modelFile }}
            - {name: model, mountPath: /etc/recallq/model}
            {{- end }}
            {{- if .Values.kafka.caSecret }}
            - {name: kafka-ca, mountPath: /etc/recallq/kafka-ca}
            {{- end }}
            {{- if .Values.kafka.clientCertSecret }}
            - {name: kafka-client, mountPath: /etc/recallq/kafka-client}
            {{- end }}
            {{- with .Values.volumeMounts }}{{ toYaml . | nindent 12 }}{{ end }}
      volumes:
        - {name: tmp, emptyDir: {}}
        {{- if .Values.modelFile }}
        - {name: model, configMap: {name: {{ include "recallq.name" . }}-model}}
        {{- end }}
        {{- with .Values.kafka.caSecret }}
        - {name: kafka-ca, secret: {secretName: {{ quote . }}}}
        {{- end }}
        {{- with .Values.kafka.clientCertSecret }}
        - {name: kafka-client, secret: {secretName: {{ quote . }}}}
        {{- end }}
        {{- with .Values.volumes }}{{ toYaml . | nindent 8 }}{{ end }}
      topologySpreadConstraints:
        - maxSkew: 1
          topologyKey: kubernetes.io/hostname
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels: {{- include "recallq.selector" . | nindent 14 }}
      imagePullSecrets: {{ toJson .Values.imagePullSecrets }}
      nodeSelector: {{ toJson .Values.nodeSelector }}
      tolerations: {{ toJson .Values.tolerations }}
      affinity: {{ toJson .Values.affinity }}
