apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  name: battleship
spec:
  podSelector:
    matchLabels: { app.kubernetes.io/name: battleship }
  policyTypes: [Ingress]
  ingress:
    # The public API.
    - ports: [{ port: 50051 }]
    # The metrics ask for no token.
    - ports: [{ port: 9464 }]
      from:
        - namespaceSelector:
            matchLabels: { kubernetes.io/metadata.name: monitoring }
    # The matchers and Redis take calls only from Battleship's own pods.
    - ports: [{ port: 50052 }, { port: 6379 }]
      from:
        - podSelector:
            matchLabels: { app.kubernetes.io/name: battleship }
