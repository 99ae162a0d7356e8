# A download_suffix has original_filename.
title: suffix_original
workflow_definition:
  parameters:
  - {parameter_type: workflow, key: api, workflow_parameter_type: string}
  blocks:
  - {block_type: file_download, label: get, url: '{{ api }}/page', navigation_goal: Finish., download_suffix: 'x-{{ original_filename }}'}
