# The only state. It has one replica, because a failover could lose acknowledged labels.
apiVersion: apps/v1
kind: StatefulSet
metadata:
  name: redis
spec:
  serviceName: redis
  replicas: 1
  selector:
    matchLabels: &labels { app.kubernetes.io/name: battleship, app.kubernetes.io/component: redis }
  template:
    metadata:
      labels: *labels
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      securityContext:
        runAsNonRoot: true
        runAsUser: 999
        runAsGroup: 999
        fsGroup: 999
        seccompProfile: { type: RuntimeDefault }
      containers:
        - name: redis
          image: redis:7.4-bookworm
          # Settings come on standard input, which keeps the password off the command line.
          command:
            - sh
            - -c
            - |
              exec redis-server - <<END
              bind 0.0.0.0
              requirepass $REDISCLI_AUTH
              dir /data
              appendonly yes
              appendfsync always
              aof-use-rdb-preamble no
              save ""
              slowlog-log-slower-than -1
              crash-log-enabled no
              maxmemory 2gb
              maxmemory-policy noeviction
              END
          env:
            - name: REDISCLI_AUTH
              valueFrom: { secretKeyRef: { name: battleship, key: REDIS_PASSWORD } }
          ports:
            - { name: redis, containerPort: 6379 }
          readinessProbe: { exec: { command: [redis-cli, -e, ping] }, periodSeconds: 5, timeoutSeconds: 5 }
          # The port is open while Redis loads its files, however long that takes.
          livenessProbe: { tcpSocket: { port: 6379 }, periodSeconds: 20 }
          resources:
            # Twice maxmemory, for the copy that a rewrite of its files can need.
            requests: { cpu: 250m, memory: 4Gi }
            limits: { memory: 4Gi }
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: { drop: [ALL] }
          volumeMounts:
            - { name: data, mountPath: /data }
  volumeClaimTemplates:
    - metadata:
        name: data
      spec:
        accessModes: [ReadWriteOnce]
        resources:
          requests: { storage: 10Gi }
---
apiVersion: v1
kind: Service
metadata:
  name: redis
spec:
  clusterIP: None
  selector: { app.kubernetes.io/name: battleship, app.kubernetes.io/component: redis }
  ports:
    - { name: redis, port: 6379 }
