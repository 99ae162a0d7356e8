title: Read the bank balance
description: Sign in to the bank, and read the balance of the current account
workflow_definition:
  parameters:
    - {parameter_type: credential, key: bank_login, credential_id: cred_987654321}
  blocks:
    - block_type: login
      label: sign_in
      url: https://bank.example
      parameter_keys: [bank_login]
    - block_type: extraction
      label: read_balance
      data_extraction_goal: Read the balance of the current account.
      data_schema: {type: object, properties: {balance: {type: string}}}
