# inferd as a KServe runtime. Name your own image. An InferenceService chooses it with
# "runtime: inferd", and its storageUri names a repository, as it would for Triton.
apiVersion: serving.kserve.io/v1alpha1
kind: ServingRuntime
metadata:
  name: inferd
spec:
  annotations:
    prometheus.kserve.io/port: "8080"
    prometheus.kserve.io/path: /metrics
  supportedModelFormats:
    - name: onnx
      version: "1"
    - name: tflite
      version: "1"
  protocolVersions: [v2, grpc-v2, v1]
  containers:
    - name: kserve-container
      image: inferd:0.1.0
      args:
        - --model-repository=/mnt/models
        - --model-control-mode=none
        - --http-port=8080
        # Reachable once an InferenceService lists this port.
        - --grpc-port=9000
        - --socket=none
        - --log-format=json
        - --stop-delay=5s
      ports:
        - containerPort: 8080
          protocol: TCP
      livenessProbe:
        httpGet:
          path: /v2/health/live
          port: 8080
        timeoutSeconds: 5
      readinessProbe:
        httpGet:
          path: /v2/health/ready
          port: 8080
        periodSeconds: 2
        timeoutSeconds: 2
      resources:
        requests:
          cpu: "1"
          memory: 2Gi
        limits:
          cpu: "1"
          memory: 2Gi
      securityContext:
        allowPrivilegeEscalation: false
        runAsNonRoot: true
        capabilities:
          drop: [ALL]
