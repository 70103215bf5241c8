# A server with the exporter as its sidecar. "docker build -t shmetrics ." builds the exporter's
# image. Push it to your registry, and put the registry before its name below.
apiVersion: apps/v1
kind: Deployment
metadata:
  name: server
spec:
  selector:
    matchLabels: {app: server}
  template:
    metadata:
      labels: {app: server}
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9145"
    spec:
      # Only for the workers' CPU, memory and descriptors. All else works without it.
      shareProcessNamespace: true
      securityContext:
        runAsNonRoot: true
        runAsUser: 10000
        runAsGroup: 10000
        seccompProfile: {type: RuntimeDefault}
      volumes:
        - name: metrics
          # Room for a default segment to grow to its MaxSize. Only what is used counts as memory.
          emptyDir: {medium: Memory, sizeLimit: 160Mi}
      initContainers:
        - name: exporter
          image: shmetrics:latest
          imagePullPolicy: IfNotPresent # so that an image loaded into a local cluster works
          # A native sidecar stops after the server, so its last push has the final counts.
          restartPolicy: Always
          command: [/privileged]
          args: [--segment=/run/shmetrics/segment, "--web.listen-address=:9145"]
          ports:
            - {name: metrics, containerPort: 9145}
          # The server starts once this passes, which needs no segment. Until then the
          # liveness probe waits, so reading a large segment after a restart is no failure.
          startupProbe:
            httpGet: {path: /-/ready, port: metrics}
            periodSeconds: 1
            failureThreshold: 300
          livenessProbe:
            httpGet: {path: /-/healthy, port: metrics}
          volumeMounts:
            - {name: metrics, mountPath: /run/shmetrics}
          resources:
            requests: {cpu: 20m, memory: 64Mi}
          # docs/kernel.md has the changes for --kernel.socket-wait.
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
      containers:
        - name: server
          image: registry.example.com/server:latest
          command: [/worker]
          args: [--segment=/run/shmetrics/segment, "--listen=:8080"]
          ports:
            - {name: http, containerPort: 8080}
          volumeMounts:
            - {name: metrics, mountPath: /run/shmetrics}
