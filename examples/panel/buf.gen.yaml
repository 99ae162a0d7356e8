version: v2
clean: true
inputs:
  # From `workflow-copilot descriptors`, so it has google.rpc.ErrorInfo too.
  - binary_image: descriptors.binpb
    exclude_paths: [google/protobuf]
plugins:
  - local: protoc-gen-es
    out: gen
    opt: [target=ts]
