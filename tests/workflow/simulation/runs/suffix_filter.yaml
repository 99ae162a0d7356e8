# original_filename takes no filter.
title: suffix_filter
workflow_definition:
  parameters:
  - {parameter_type: workflow, key: api, workflow_parameter_type: string}
  blocks:
  - {block_type: file_download, label: get, url: '{{ api }}/page', navigation_goal: Finish., download_suffix: '{{ original_filename | upper }}'}
