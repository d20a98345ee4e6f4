version: v2
modules:
  - path: proto
lint:
  use:
    - STANDARD
  ignore_only:
    # Every coordinator runs on one runtime, and so has the same envelope.
    RPC_REQUEST_RESPONSE_UNIQUE:
      - proto/headrace/v1/coordinator.proto
