base:
  open: await page.goto(site + "/admin/login/?next=/admin/")
  user: await page.fill("#id_username", "ana")
  password: await page.fill("#id_password", word)
  log_in: await page.click("input[type=submit]")
  invoices: await page.click("#content-main tr.model-invoice th a")
  query: await page.fill("#searchbar", customer)
  search: await page.click("#changelist-search input[type=submit]")
  row: await page.locator("#result_list").get_by_text(number, exact=True).click()
  number: found = await page.input_value("#id_number")
  amount: amount = await page.input_value("#id_amount")
  tax: tax = await page.inner_text(".field-tax .readonly")
  result: |
    return {"number": found, "amount": amount, "tax": tax}

role:
  user: await page.get_by_role("textbox", name="Username").fill("ana")
  log_in: await page.get_by_role("button", name="Log in").click()
  invoices: await page.get_by_role("link", name="Invoices", exact=True).click()
  search: await page.get_by_role("button", name="Search").click()
  row: await page.get_by_role("link", name=number, exact=True).click()
label:
  user: await page.get_by_label("Username").fill("ana")
  password: await page.get_by_label("Password").fill(word)
  number: found = await page.get_by_label("Number:").input_value()
  amount: amount = await page.get_by_label("Amount:").input_value()
xpath:
  user: await page.fill("//input[@name='username']", "ana")
  invoices: await page.click("//th/a[.='Invoices']")
  row: await page.click(f"//tbody//a[.='{number}']")
regex:
  log_in: await page.get_by_role("button", name=re.compile("log ?in", re.I)).click()
  row: await page.get_by_text(re.compile("^" + number + "$")).click()
row_loop:
  row: |
    await page.wait_for_url("**/*q=*")
    for row in await page.locator("#result_list tbody tr").all():
        if (await row.locator("th").inner_text()).strip() == number:
            await row.locator("th a").click()
            break
waits:
  log_in: |
    async with page.expect_navigation():
        await page.click("input[type=submit]")
  before_row: |
    await page.wait_for_load_state("networkidle")
    await page.wait_for_selector("#result_list")
  before_number: await page.wait_for_url("**/change/**")
optional_banner:
  before_user: |
    try:
        await page.click("#accept-cookies", timeout=300)
    except Exception:
        pass
reads_back:
  before_search: assert await page.input_value("#searchbar") == customer
visible_filter:
  number: |
    await page.wait_for_selector("#id_amount")
    found = await page.locator("input.vTextField:visible").last.input_value()
role_last_box:
  before_number: |
    await page.wait_for_selector("#id_amount")
    assert await page.get_by_role("textbox", name="Reference").count() == 0
upper_case_by_css:
  before_invoices: |
    await page.wait_for_selector("#user-tools")
    assert "LOG OUT" in await page.inner_text("#user-tools")
script_drawn_read:
  before_result: assert await page.inner_text("#select2-id_customer-container") == customer
page_global:
  amount: |
    await page.wait_for_load_state()
    amount = await page.evaluate("django.jQuery('#id_amount').val()")
enter_for_login:
  log_in: await page.press("#id_password", "Enter")
goto_for_link:
  invoices: |
    await page.wait_for_url(site + "/admin/")
    await page.goto(site + "/admin/billing/invoice/")
twin_link:
  invoices: await page.click("tr.model-invoice a.changelink")
click_by_script:
  search: await page.evaluate("document.querySelector('#changelist-search [type=submit]').click()")
wrong_link:
  invoices: await page.click("tr.model-customer th a")
first_row:
  row: |
    await page.wait_for_url("**/*q=*")
    await page.locator("#result_list th.field-number a").first.click()
ambiguous:
  invoices: await page.get_by_role("link", name="Add").click()
hidden_twin:
  number: found = await page.locator("input.vTextField").last.input_value()
waits_for_hidden:
  before_number: await page.wait_for_selector("#id_reference")
stale:
  query: await page.fill("#search-box", customer)
wrong_value:
  query: await page.fill("#searchbar", customer + "x")
skips_fill:
  user: pass
lower_case_by_css:
  before_invoices: |
    await page.wait_for_selector("#user-tools")
    assert "Log out" in await page.inner_text("#user-tools")
no_wait_after_enter:
  search: |
    await page.press("#searchbar", "Enter", no_wait_after=True)
    assert await page.locator("#result_list tbody tr").count() == 6
v_site_name_h1:
  before_user: await page.wait_for_selector("h1#site-name")
v_paginator_header:
  invoices: await page.click("div#header + div.main tr.model-invoice th a")
v_search_by_label:
  query: await page.get_by_role("search").get_by_role("textbox").fill(customer)
