version: v2
clean: true
inputs:
  - directory: ../../../protos
managed: # The protos name no Go package, so that they fit any module.
  enabled: true
  override:
    - file_option: go_package_prefix
      value: example.com/copilot-client/gen
plugins:
  - local: [go, tool, protoc-gen-go]
    out: gen
    opt: paths=source_relative
  - local: [go, tool, protoc-gen-go-grpc]
    out: gen
    opt: paths=source_relative
