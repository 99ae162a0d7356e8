# A login needs its credential in parameter_keys. A template binds nothing.
title: login_unbound
workflow_definition:
  parameters:
  - {parameter_type: workflow, key: api, workflow_parameter_type: string}
  - {parameter_type: workflow, key: creds, workflow_parameter_type: credential_id}
  blocks:
  - {block_type: login, label: sign_in, url: '{{ api }}/page', navigation_goal: 'Sign in as {{ creds.username }}. Finish.'}
