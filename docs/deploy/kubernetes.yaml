# serpgate as the only way out for pods labelled serpgate/agent: "true".
# Fill in the Secret, the image and the cluster IP first; see ../deployment.md.
apiVersion: v1
kind: ConfigMap
metadata:
  name: serpgate-config
data:
  gateway.toml: |
    [server]
    listen = "0.0.0.0:8080"
    tls_listen = "0.0.0.0:8443"
    tls_cert_file = "../tls/tls.crt"
    tls_key_file = "../tls/tls.key"
    admin_listen = "127.0.0.1:8081"    # reach it with kubectl port-forward
    allowed_hosts = [    # the Service's names; change "default" to your namespace
      "serpgate", "serpgate.default", "serpgate.default.svc", "serpgate.default.svc.cluster.local",
    ]
    state_dir = "../state"

    [upstreams.main]
    provider = "serper"
    api_key_file = "../secrets/serper"
    max_retries = 2

    [routes]
    default = ["main"]

    [clients.agent]
    key_file = "../secrets/agent"
    requests_per_day = 5000
---
apiVersion: v1
kind: ConfigMap
metadata:
  name: serpgate-policies
data:
  default.toml: |
    exclude_domains = ["pinterest.com", "quora.com"]
---
apiVersion: v1
kind: Secret
metadata:
  name: serpgate-keys
stringData:
  # Left blank, the gateway refuses to start.
  serper: ""
  agent: ""
---
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  name: serpgate-state
spec:
  accessModes: [ReadWriteOnce]
  resources:
    # The history takes up to 1 GB.
    requests: {storage: 3Gi}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: serpgate
spec:
  # For more replicas and rolling updates, set redis_url and history.url, and use a StatefulSet.
  replicas: 1
  strategy: {type: Recreate}
  selector:
    matchLabels: {app: serpgate}
  template:
    metadata:
      labels: {app: serpgate}
    spec:
      automountServiceAccountToken: false
      terminationGracePeriodSeconds: 130
      securityContext: {runAsNonRoot: true, fsGroup: 10001, seccompProfile: {type: RuntimeDefault}}
      containers:
        - name: serpgate
          image: serpgate:0.2.0
          ports:
            - {name: http, containerPort: 8080}
            - {name: https, containerPort: 8443}
          livenessProbe:
            httpGet: {path: /healthz, port: http}
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 2
          resources:
            requests: {cpu: 100m, memory: 256Mi}
            # The reader's workers count too.
            limits: {memory: 2Gi}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          # Whole volumes: Kubernetes never updates a subPath mount.
          volumeMounts:
            - {name: config, mountPath: /app/config}
            - {name: policies, mountPath: /app/policies}
            - {name: secrets, mountPath: /app/secrets}
            - {name: tls, mountPath: /app/tls}
            - {name: state, mountPath: /app/state}
      volumes:
        - {name: config, configMap: {name: serpgate-config}}
        - {name: policies, configMap: {name: serpgate-policies}}
        - {name: secrets, secret: {secretName: serpgate-keys}}
        - {name: tls, secret: {secretName: serpgate-tls}}
        - {name: state, persistentVolumeClaim: {claimName: serpgate-state}}
---
apiVersion: v1
kind: Service
metadata:
  name: serpgate
spec:
  # Fixed, because agents' hostAliases need an address. Pick a free one in your service range.
  clusterIP: 10.96.0.80
  selector: {app: serpgate}
  ports:
    - {name: http, port: 8080, targetPort: http}
    - {name: https, port: 443, targetPort: https}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: agents-leave-through-serpgate
spec:
  podSelector:
    matchLabels: {serpgate/agent: "true"}
  policyTypes: [Egress]
  # Add a rule for the agents' model endpoint: everything not listed here is closed.
  egress:
    - to:
        - podSelector:
            matchLabels: {app: serpgate}
      ports:
        - {port: 8080}
        - {port: 8443}
    - to:
        - namespaceSelector:
            matchLabels: {kubernetes.io/metadata.name: kube-system}
          podSelector:
            matchLabels: {k8s-app: kube-dns}
      ports:
        - {port: 53, protocol: UDP}
        - {port: 53, protocol: TCP}
