"""The gRPC server: thin servicers, and the wiring in `app`.

Nothing is imported here, since worker processes load parts of this package and must stay small.
"""
