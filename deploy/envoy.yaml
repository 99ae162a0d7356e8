# Envoy in front of the service: gRPC, gRPC-Web and JSON over HTTP, all on one port.
#
#   workflow-copilot descriptors descriptors.binpb
#   envoy -c deploy/envoy.yaml
#
# Set the two addresses for your network. docs/guides/embedding-the-panel.md adds a filter that vouches for users.

static_resources:
  listeners:
    - name: api
      address:
        socket_address: {address: 127.0.0.1, port_value: 8080}
      # The service reads requests of up to 16 MiB, and base64 makes them a third larger. The default is 1 MiB.
      per_connection_buffer_limit_bytes: &buffer_limit 25165824
      filter_chains:
        - filters:
            - name: envoy.filters.network.http_connection_manager
              typed_config:
                "@type": type.googleapis.com/envoy.extensions.filters.network.http_connection_manager.v3.HttpConnectionManager
                stat_prefix: api
                # A stream is silent while the model thinks or a test run works, and pings do not count as traffic.
                stream_idle_timeout: 3600s
                request_headers_timeout: 10s
                # Routes are then chosen by the path that the service will see.
                normalize_path: true
                # The service believes its --organization-header. This drops a caller's own before any filter runs,
                # so that only a filter below can set it.
                early_header_mutation_extensions:
                  - name: envoy.http.early_header_mutation.header_mutation
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.http.early_header_mutation.header_mutation.v3.HeaderMutation
                      mutations:
                        - remove: x-organization
                # With no replica ready, Envoy answers by itself, and a JSON caller would get plain text.
                local_reply_config:
                  mappers:
                    - filter:
                        and_filter:
                          filters:
                            - status_code_filter: {comparison: {op: EQ, value: {default_value: 503, runtime_key: unused}}}
                            - header_filter: {header: {name: x-envoy-original-method}}  # The transcoder sets it.
                      body_format_override:
                        json_format: {code: 14, message: "%LOCAL_REPLY_BODY%"}  # UNAVAILABLE

                http_filters:
                  - name: envoy.filters.http.grpc_web
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.grpc_web.v3.GrpcWeb
                  - name: envoy.filters.http.grpc_json_transcoder
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.grpc_json_transcoder.v3.GrpcJsonTranscoder
                      proto_descriptor: descriptors.binpb
                      services:
                        - workflow_copilot.v1.AccountService
                        - workflow_copilot.v1.ActivityService
                        - workflow_copilot.v1.ConversionService
                        - workflow_copilot.v1.CopilotService
                        - workflow_copilot.v1.EventService
                        - workflow_copilot.v1.WorkflowService
                      auto_mapping: true  # POST /package.Service/Method
                      convert_grpc_status: true
                      print_options: {stream_newline_delimited: true}
                      max_request_body_size: *buffer_limit
                      max_response_body_size: *buffer_limit
                  - name: envoy.filters.http.router
                    typed_config:
                      "@type": type.googleapis.com/envoy.extensions.filters.http.router.v3.Router

                route_config:
                  virtual_hosts:
                    - name: api
                      domains: ["*"]
                      routes:
                        # Any site can make a browser post JSON, with the user's cookies and from the user's network.
                        - name: other-sites
                          match:
                            prefix: /
                            headers:
                              - name: sec-fetch-site
                                string_match: {safe_regex: {regex: cross-site|same-site}}
                          direct_response: {status: 403}
                        # AdminService has no route. Operators call a replica directly.
                        - match: {prefix: /workflow_copilot.v1.CopilotService/}
                          route: &to_a_replica
                            cluster: replicas
                            timeout: 0s  # The default cuts a turn at 15 seconds. A client's own deadline still holds.
                            # Only calls that reached nobody: a proxy cannot know which others are safe to repeat.
                            retry_policy: {retry_on: "connect-failure,refused-stream", num_retries: 2}
                        - {match: {prefix: /workflow_copilot.v1.AccountService/}, route: *to_a_replica}
                        - {match: {prefix: /workflow_copilot.v1.ActivityService/}, route: *to_a_replica}
                        - {match: {prefix: /workflow_copilot.v1.ConversionService/}, route: *to_a_replica}
                        - {match: {prefix: /workflow_copilot.v1.EventService/}, route: *to_a_replica}
                        - {match: {prefix: /workflow_copilot.v1.WorkflowService/}, route: *to_a_replica}
                        - {match: {prefix: /grpc.health.}, route: *to_a_replica}
                        - {match: {prefix: /grpc.reflection.}, route: *to_a_replica}

  clusters:
    - name: replicas
      type: STRICT_DNS  # A name may stand for many replicas, as a headless Service's does.
      dns_lookup_family: V4_PREFERRED
      load_assignment:
        cluster_name: replicas
        endpoints:
          - lb_endpoints:
              - endpoint:
                  address:
                    socket_address: {address: 127.0.0.1, port_value: 50051}
      lb_policy: LEAST_REQUEST
      connect_timeout: 2s
      # Each open stream is a request, and the default allows 1,024. The service sheds load itself, with a reason.
      circuit_breakers:
        thresholds: [{max_requests: 100000, max_pending_requests: 100000, max_retries: 100000}]
      # The service's health follows the database and the drain.
      health_checks:
        - grpc_health_check: {service_name: readiness}
          interval: 1s
          no_traffic_interval: 1s
          timeout: 3s
          unhealthy_threshold: 3
          healthy_threshold: 1
      typed_extension_protocol_options:
        envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
          "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
          explicit_http_config:
            http2_protocol_options:
              # Streams of a replica that has frozen are cut, so that their clients attach to another.
              connection_keepalive: {interval: 10s, timeout: 20s}
