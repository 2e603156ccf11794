apiVersion: v1
kind: Service
metadata:
  {{- include "capi-provider.metadata" (list . "") | nindent 2 }}
spec:
  selector:
    {{- include "capi-provider.selector" . | nindent 4 }}
  ports:
    - name: grpc
      port: 8086
      targetPort: grpc
      # A mesh that went by the port's name would expect plaintext gRPC.
      appProtocol: tcp
    - name: http
      port: 8087
      targetPort: http
