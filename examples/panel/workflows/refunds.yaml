title: Refund returned parcels
description: Ask the carrier what came back to a depot, and refund each parcel
workflow_definition:
  parameters:
    - {parameter_type: workflow, key: depot, workflow_parameter_type: string}
  blocks:
    - block_type: http_request
      label: list_returns
      url: https://carrier.example/returns/{{ depot }}
    - block_type: for_loop
      label: each_parcel
      loop_variable_reference: list_returns_output.body.returns
      loop_blocks:
        - block_type: http_request
          label: refund
          method: POST
          url: https://shop.example/refunds
          body:
            parcel: "{{ current_value }}"
