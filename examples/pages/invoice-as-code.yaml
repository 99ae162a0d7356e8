# invoice.yaml with code in place of its three model-driven blocks. Copy it over that file, and the same case passes.
title: Post an invoice to the ledger
workflow_definition:
  parameters:
    - {key: site, parameter_type: workflow, workflow_parameter_type: string}
    - {key: word, parameter_type: workflow, workflow_parameter_type: string}
    - {key: supplier, parameter_type: workflow, workflow_parameter_type: string}
    - {key: number, parameter_type: workflow, workflow_parameter_type: string}
  blocks:
    - label: fetch
      block_type: code
      parameter_keys: [site, word, supplier, number]
      code: |
        await page.goto(site + "/")
        await page.get_by_label("User name").fill("ana")
        await page.get_by_label("Password").fill(word)
        await page.get_by_role("button", name="Sign in").click()
        await page.get_by_label("Supplier").fill(supplier)
        await page.locator("#search").click()
        await page.get_by_role("link", name=number).click()
        return {name: await page.locator("#" + name).text_content() for name in ["number", "amount", "due"]}
    - label: post
      block_type: http_request
      method: POST
      url: "{{ site }}/ledger"
      body:
        number: "{{ fetch_output.number }}"
        amount: "{{ fetch_output.amount }}"
        due: "{{ fetch_output.due }}"
