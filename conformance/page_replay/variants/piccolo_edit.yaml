base:
  open: await page.goto(site + "/")
  user: await page.fill("[name=username]", "ana")
  password: await page.fill("[name=password]", word)
  log_in: await page.click("[data-uitest=login_button]")
  menu: await page.click("#burger_menu a")
  orders: await page.get_by_role("link", name="orders").click()
  listed: await page.wait_for_selector("#result_count")
  filters: await page.click("[data-uitest=filter_button]")
  buyer: await page.fill("input[name=buyer]", buyer)
  apply: await page.click("[data-uitest=submit_filter_button]")
  filtered: await page.wait_for_selector("text=5 of 5")
  cells: |
    cells = page.locator("tr", has_text=order).locator("td")
    name, quantity = await cells.nth(3).inner_text(), await cells.nth(4).inner_text()
  row: await page.locator("tr", has_text=order).locator(".link a").click()
  loaded: |
    await page.wait_for_selector("text=Edit orders")
    await page.wait_for_selector("select[name=stage]")
    await page.wait_for_timeout(1500)
  stage: await page.select_option("select[name=stage]", label="Shipped")
  save: await page.click("[data-uitest=save_button]")
  result: |
    return {"buyer": name, "quantity": quantity}

by_role:
  log_in: await page.get_by_role("button", name="Login").click()
  filters: await page.get_by_role("link", name="Show filters").click()
  apply: await page.get_by_role("button", name="Apply").click()
  save: await page.get_by_role("button", name="Save").click()
labels_that_name_no_field:
  user: await page.get_by_label("Username").fill("ana")
enter_to_log_in:
  log_in: await page.press("[name=password]", "Enter")
password_set_by_script:
  password: await page.locator("[name=password]").evaluate("(e, v) => { e.value = v }", word)
menu_left_out:
  menu: pass
hidden_twin_of_orders:
  orders: await page.click("a[href='#/orders/']")
orders_by_text:
  orders: await page.get_by_text("orders", exact=True).click()
orders_by_address:
  menu: await page.wait_for_selector("text=Welcome")
  orders: await page.goto(site + "/#/orders/")
other_table:
  orders: await page.get_by_role("link", name="returns").click()
filters_by_their_text:
  filters: await page.get_by_text("Show filters").click()
filters_toggled_twice:
  before_buyer: await page.click("[data-uitest=filter_button]")
filter_on_the_wrong_field:
  buyer: await page.get_by_placeholder("All").first.fill(buyer)
filter_matches_exactly:
  before_apply: await page.select_option("[name=buyer__match]", "exact")
filter_typed_key_by_key:
  buyer: await page.locator("input[name=buyer]").press_sequentially(buyer)
filter_cleared_for_applied:
  apply: await page.click(".filter_wrapper > button")
first_row:
  row: await page.locator("tbody .link a").first.click()
row_by_its_code:
  row: await page.get_by_text(order).click()
buyer_from_the_field:
  before_stage: name = await page.input_value("[name=buyer]")
reads_before_the_row_has_come:
  loaded: quantity = await page.input_value("[name=quantity]")
buyer_from_the_attribute:
  before_stage: name = await page.get_attribute("[name=buyer]", "value")
buyer_by_script:
  before_stage: name = await page.evaluate("document.querySelector('[name=buyer]').value")
skips_save_if_the_code_is_filled:
  save: |
    if not await page.input_value("[name=code]"):
        await page.click("[data-uitest=save_button]")
stage_by_value:
  stage: await page.select_option("[name=stage]", "shipped")
wrong_stage:
  stage: await page.select_option("[name=stage]", index=0)
buyer_cleared_before_save:
  before_save: await page.fill("[name=buyer]", "")
urgent_too:
  before_save: await page.select_option("[name=urgent]", "true")
save_twice:
  before_result: await page.click("[data-uitest=save_button]")
save_left_out:
  save: pass
save_awaits_its_response:
  save: |
    async with page.expect_response("**/api/tables/orders/*/"):
        await page.click("[data-uitest=save_button]")
save_awaits_a_navigation:
  save: |
    async with page.expect_navigation():
        await page.click("[data-uitest=save_button]")
save_awaits_its_message:
  before_result: await page.wait_for_selector("text=Successfully saved")
