base:
  open: await page.goto(site + "/docs/")
  operation: await page.click("button:has-text('Read an invoice')")
  try_out: await page.click(".try-out__btn")
  number: await page.fill("input[placeholder=number]", number)
  execute: await page.click("button.execute")
  response: text = await page.inner_text(".live-responses-table pre code")
  result: |
    return {"amount": re.search(r"(\d+\.\d\d)", text).group(1)}

child_of_button:
  operation: await page.get_by_text("Read an invoice").click()
key_for_click:
  execute: await page.press("button.execute", "Enter")
expect_response:
  execute: |
    async with page.expect_response("**/api/invoices/*"):
        await page.click("button.execute")
wrong_operation:
  operation: await page.click("button:has-text('List customers')")
counts_too_soon:
  before_operation: assert await page.locator(".opblock").count() == 2
reads_too_soon:
  response: text = (await page.locator(".live-responses-table pre code").all_inner_texts())[0]
value_by_script:
  number: await page.locator("input[placeholder=number]:enabled").evaluate("(e, v) => { e.value = v }", number)
