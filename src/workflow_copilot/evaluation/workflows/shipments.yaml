# Copies each open shipment's status from the carrier's site into our ERP.
title: Track open shipments
workflow_definition:
  parameters: []
  blocks:
    - block_type: http_request
      label: list_shipments
      url: https://erp.kestrel.example/api/shipments?state=open
      headers:
        Authorization: Bearer q7Zp2LxV9mKd41RtY8wBn3Hc
      timeout: 30

    - block_type: for_loop
      label: each_shipment
      loop_variable_reference: list_shipments_output.body.shipments
      complete_if_empty: true
      loop_blocks:
        # The carrier has no API.
        - block_type: extraction
          label: read_status
          url: https://track.swiftpost.example/{{ current_value.tracking_number }}
          data_extraction_goal: Read the parcel's latest status.
          data_schema:
            type: object
            properties:
              status: {type: string}

        - block_type: http_request
          label: save_status
          method: PATCH
          url: https://erp.kestrel.example/api/shipments/{{ current_value.id }}
          headers:
            Authorization: Bearer q7Zp2LxV9mKd41RtY8wBn3Hc
          body:
            status: "{{ read_status_output.extracted_information.status }}"
