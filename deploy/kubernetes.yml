# Set the image and the chain, and create the Secret "dispatcher" with CLUSTER_SECRET, NODE_URL, SENDER_KEY and APP_TOKEN.
apiVersion: v1
kind: ConfigMap
metadata: {name: dispatcher}
data:
  dispatcher.toml: |
    data_dir = "/var/lib/dispatcher/data"

    [rpc]
    listen = "0.0.0.0:8545"
    [nats]
    listen = "0.0.0.0:4222"
    [admin]
    listen = "0.0.0.0:9545"

    [cluster]
    listen = "0.0.0.0:6222"
    peers = ["dispatcher-0.dispatcher-members:6222", "dispatcher-1.dispatcher-members:6222", "dispatcher-2.dispatcher-members:6222"]
    secret = "env:CLUSTER_SECRET"

    [[chains]]
    id = 11155111 # Sepolia
    urls = ["env:NODE_URL"]

    [[senders]]
    key = "env:SENDER_KEY"
    chains = [11155111]

    [[callers]]
    name = "app"
    token = "env:APP_TOKEN"
    senders = ["*"]
---
# Members must find each other before any is ready.
apiVersion: v1
kind: Service
metadata: {name: dispatcher-members}
spec:
  clusterIP: None
  publishNotReadyAddresses: true
  selector: {app: dispatcher}
  ports: [{name: cluster, port: 6222}, {name: admin, port: 9545}]
---
apiVersion: v1
kind: Service
metadata: {name: dispatcher}
spec:
  selector: {app: dispatcher}
  ports: [{name: rpc, port: 8545}, {name: nats, port: 4222}]
---
# Without this, every pod could reach every port. Label your workers, and name the namespace of your Prometheus.
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata: {name: dispatcher}
spec:
  podSelector: {matchLabels: {app: dispatcher}}
  policyTypes: [Ingress]
  ingress:
    - from: [{podSelector: {matchLabels: {app: dispatcher}}}]
      ports: [{port: 6222}]
    - from: [{podSelector: {matchLabels: {dispatcher-client: "true"}}}]
      ports: [{port: 4222}, {port: 8545}]
    - from: [{namespaceSelector: {matchLabels: {kubernetes.io/metadata.name: monitoring}}}]
      ports: [{port: 9545}]
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata: {name: dispatcher}
spec:
  maxUnavailable: 1
  selector: {matchLabels: {app: dispatcher}}
---
apiVersion: apps/v1
kind: StatefulSet
metadata: {name: dispatcher}
spec:
  serviceName: dispatcher-members
  replicas: 3
  # A new cluster waits for all of its members.
  podManagementPolicy: Parallel
  persistentVolumeClaimRetentionPolicy: {whenDeleted: Retain, whenScaled: Retain}
  selector: {matchLabels: {app: dispatcher}}
  template:
    metadata: {labels: {app: dispatcher}}
    spec:
      automountServiceAccountToken: false
      # They would set DISPATCHER_ variables of their own.
      enableServiceLinks: false
      # By default every mount would open each file of the store to the group again.
      securityContext: {runAsNonRoot: true, runAsUser: 10001, fsGroup: 10001, fsGroupChangePolicy: OnRootMismatch}
      topologySpreadConstraints:
        - {maxSkew: 1, topologyKey: kubernetes.io/hostname, whenUnsatisfiable: ScheduleAnyway, labelSelector: {matchLabels: {app: dispatcher}}}
      containers:
        - name: dispatcher
          image: dispatcher
          envFrom: [{secretRef: {name: dispatcher}}]
          livenessProbe: {httpGet: {path: /healthz, port: 9545}, failureThreshold: 6}
          readinessProbe: {httpGet: {path: /readyz, port: 9545}, periodSeconds: 5}
          resources: {requests: {cpu: 250m, memory: 512Mi}}
          securityContext: {allowPrivilegeEscalation: false, readOnlyRootFilesystem: true, capabilities: {drop: [ALL]}}
          volumeMounts:
            - {name: data, mountPath: /var/lib/dispatcher}
            - {name: configuration, mountPath: /etc/dispatcher}
            - {name: scratch, mountPath: /tmp} # for exports
      volumes: [{name: configuration, configMap: {name: dispatcher}}, {name: scratch, emptyDir: {}}]
  volumeClaimTemplates:
    - metadata: {name: data}
      spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 20Gi}}}
