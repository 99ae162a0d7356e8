# Skyvern refuses this workflow. Safe repair fixes all five slips, and keeps the comments.
title: Track parcels
workflow_definition:
  version: 2
  parameters:
    - parameter_type: workflow
      key: country
      workflow_parameter_type: string
      default_value: NO  # Norway, which YAML reads as false
    - parameter_type: workflow
      key: tracking_numbers
      workflow_parameter_type: json
      default_value: [PX100200300, PX100200301]
  blocks:
    - block_type: goto_url
      label: open_site
      next_block_label: chose_country  # a mistyped link
      url: https://parcels.example.com

    - block_type: Navigation  # the wrong letter case
      label: choose_country
      next_block_label: each_parcel
      navigation_goal: Choose the country with the code {{ country }}.

    - block_type: for_loop
      label: each_parcel
      next_block_label: open_site  # a cycle
      loop_over_parameter_key: tracking_numbers
      loop_blocks:
        - block_type: navigation
          label: look_up
          navigation_goal: Search for the parcel {{ current_value }}.

        # Nothing links to this block.
        - block_type: extraction
          label: read_status
          data_extraction_goal: Read the parcel's latest status and its date.
