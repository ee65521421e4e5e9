# inferd as a plain Deployment. Name your own image, and a volume claim that holds the repository.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: inferd
  labels: &labels
    app.kubernetes.io/name: inferd
spec:
  selector:
    matchLabels: *labels
  strategy:
    rollingUpdate:
      maxUnavailable: 0
      maxSurge: 1
  template:
    metadata:
      labels: *labels
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "8000"
    spec:
      automountServiceAccountToken: false
      # Longer than --max-stop-time, which is 25s.
      terminationGracePeriodSeconds: 30
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: inferd
          image: inferd:0.1.0
          args:
            - --model-repository=/models
            - --grpc-port=8001
            - --socket=none
            - --log-format=json
            # Requests still arrive while the pod's removal spreads through the cluster.
            - --stop-delay=5s
          ports:
            - name: http
              containerPort: 8000
            - name: grpc
              containerPort: 8001
          # inferd is live while it loads and under overload, so it needs no startup probe.
          livenessProbe:
            httpGet:
              path: /v2/health/live
              port: http
            periodSeconds: 10
            timeoutSeconds: 5
          readinessProbe:
            httpGet:
              path: /v2/health/ready
              port: http
            periodSeconds: 2
            timeoutSeconds: 2
          # Its threads and memory budgets follow the limits. For a GPU, add nvidia.com/gpu: 1.
          resources:
            requests:
              cpu: "2"
              memory: 2Gi
            limits:
              cpu: "2"
              memory: 2Gi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          volumeMounts:
            - name: models
              mountPath: /models
              readOnly: true
            - name: cache
              mountPath: /var/cache/inferd
      volumes:
        - name: models
          persistentVolumeClaim:
            claimName: inferd-models
            readOnly: true
        - name: cache
          emptyDir: {}
---
apiVersion: v1
kind: Service
metadata:
  name: inferd
spec:
  selector:
    app.kubernetes.io/name: inferd
  ports:
    - name: http
      port: 8000
      targetPort: http
    # A Service balances connections, not calls, so a gRPC client stays with one pod.
    - name: grpc
      port: 8001
      targetPort: grpc
---
apiVersion: autoscaling/v2
kind: HorizontalPodAutoscaler
metadata:
  name: inferd
spec:
  scaleTargetRef:
    apiVersion: apps/v1
    kind: Deployment
    name: inferd
  minReplicas: 2
  maxReplicas: 10
  metrics:
    - type: Resource
      resource:
        name: cpu
        target:
          type: Utilization
          averageUtilization: 70
    # A GPU's load shows in the queue and not in the CPU. This metric needs an adapter, such as
    # prometheus-adapter. Without one, delete it, or the Deployment will never shrink.
    - type: Pods
      pods:
        metric:
          name: inferd_waiting_requests
        target:
          type: AverageValue
          averageValue: "16"
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: inferd
spec:
  maxUnavailable: 1
  selector:
    matchLabels:
      app.kubernetes.io/name: inferd
