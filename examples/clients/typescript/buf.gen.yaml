version: v2
clean: true
inputs:
  - directory: ../../../protos
plugins:
  - local: protoc-gen-ts_proto
    out: gen
    strategy: all
    opt:
      - outputServices=nice-grpc
      - outputServices=generic-definitions
      - oneof=unions-value
      - useExactTypes=false
      - importSuffix=.js
