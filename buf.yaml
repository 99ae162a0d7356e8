version: v2
modules:
  - path: protos
lint:
  use:
    - STANDARD
    - COMMENTS
  ignore_only:
    # Every stream of a turn carries the same TurnEvent, so that a client writes one handler.
    RPC_REQUEST_RESPONSE_UNIQUE:
      - protos/workflow_copilot/v1/copilot.proto
    RPC_RESPONSE_STANDARD_NAME:
      - protos/workflow_copilot/v1/copilot.proto
breaking:
  use:
    - FILE
