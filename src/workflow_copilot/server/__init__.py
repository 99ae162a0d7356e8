"""The gRPC server. `app` wires it together, `rpc` handles every call, and `servicers` has the RPCs' methods.

Nothing is imported here, since worker processes load the `*_jobs` modules of this package and must stay small.
"""
