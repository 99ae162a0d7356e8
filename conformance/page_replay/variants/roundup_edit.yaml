base:
  open: await page.goto(site + "/")
  user: await page.fill("[name=__login_name]", "ana")
  password: await page.fill("[name=__login_password]", word)
  remember: await page.check("#remember")
  log_in: await page.click("input[type=submit][value=Login]")
  query: await page.fill("#search-text", thing)
  search: await page.click("#submit")
  row: await page.get_by_role("link", name=title).click()
  status: await page.select_option("select[name=status]", label="resolved")
  note: await page.fill("textarea", note)
  save: await page.click("#submit_button")
  wait: await page.wait_for_selector(".ok-message")
  title: found = await page.input_value("#title")
  saved: saved = (await page.inner_text("table.messages pre")).strip()
  result: |
    return {"title": found, "note": saved}

by_role:
  remember: await page.get_by_role("checkbox", name="Remember me?").check()
  log_in: await page.get_by_role("button", name="Login").click()
  search: await page.get_by_role("button", name="Search").click()
  save: await page.get_by_role("button", name="Submit Changes").click()
box_by_its_label:
  remember: await page.get_by_text("Remember me?").click()
box_by_click:
  remember: await page.click("#remember")
box_checked_twice:
  before_log_in: await page.get_by_label("Remember me?").set_checked(True)
box_if_unchecked:
  remember: |
    if not await page.is_checked("#remember"):
        await page.click("#remember")
box_by_space:
  remember: await page.press("#remember", "Space")
box_left_out:
  remember: pass
box_clicked_twice:
  remember: await page.dblclick("#remember")
box_and_its_label:
  before_log_in: await page.click("label[for=remember]")
hidden_twin_of_login:
  log_in: await page.click("[value=Login]")
first_submit_on_page:
  log_in: await page.click("input[type=submit]")
keyboard_sign_in:
  user: |
    await page.click("[name=__login_name]")
    await page.keyboard.type("ana")
  password: |
    await page.keyboard.press("Tab")
    await page.keyboard.type(word)
swapped_credentials:
  user: await page.fill("[name=__login_name]", word)
  password: await page.fill("[name=__login_password]", "ana")
password_in_lower_case:
  password: await page.fill("[name=__login_password]", word.lower())
enter_to_search:
  search: await page.press("#search-text", "Enter")
search_by_the_link:
  search: await page.click("a:text-is('Search')")
search_by_text:
  search: await page.get_by_text("Search", exact=True).click()
search_in_capitals:
  query: await page.fill("#search-text", thing.upper())
search_left_out:
  query: pass
  search: pass
search_form_submitted_by_script:
  search: |
    async with page.expect_navigation():
        await page.evaluate("HTMLFormElement.prototype.submit.call(document.querySelector('#searchbox form'))")
row_by_thing:
  row: await page.get_by_role("link", name=thing).click()
row_first:
  row: |
    await page.wait_for_url("**/issue?*")
    await page.locator("table.list td a").first.click()
row_by_its_address:
  row: |
    await page.wait_for_url("**/issue?*")
    address = await page.get_by_role("link", name=title).get_attribute("href")
    await page.goto(site + "/" + address)
row_clicked_beside_the_link:
  row: |
    await page.wait_for_url("**/issue?*")
    await page.locator("table.list tr", has_text=title).locator("td").first.click()
status_by_value:
  status: await page.select_option("[name=status]", "8")
status_by_index:
  status: await page.locator("select").nth(1).select_option(index=8)
status_by_text_as_value:
  status: await page.select_option("select[name=status]", "resolved")
status_off_by_one:
  status: await page.select_option("select[name=status]", index=7)
status_in_capitals:
  status: await page.select_option("select[name=status]", label="Resolved")
status_by_label_element:
  status: await page.get_by_label("Status").select_option("resolved")
status_by_fill:
  status: await page.fill("select[name=status]", "resolved")
status_by_clicking_the_option:
  status: await page.click("select[name=status] option:has-text('resolved')")
status_changed_and_changed_back:
  before_status: await page.select_option("select[name=status]", label="testing")
priority_changed_too:
  before_save: await page.select_option("select[name=priority]", label="urgent")
priority_set_to_what_it_is:
  before_save: await page.select_option("[name=priority]", await page.input_value("[name=priority]"))
note_before_status:
  status: await page.locator("textarea").press_sequentially(note)
  note: await page.select_option("select[name=status]", label="resolved")
note_typed_twice:
  before_save: await page.type("textarea", note)
note_into_the_title:
  note: await page.fill("form[name=itemSynopsis] input[type=text]", note)
note_with_enter:
  before_save: await page.press("textarea", "Enter")
hidden_field_changed:
  before_save: await page.locator("[name='@required']").evaluate("e => { e.value = 'title' }")
save_by_enter:
  save: await page.press("#title", "Enter")
save_left_out:
  save: pass
  wait: pass
  saved: saved = note
save_twice:
  before_result: await page.click("#submit_button")
save_on_trial:
  save: await page.click("#submit_button", trial=True)
copy_for_save:
  save: await page.get_by_text("Make a copy").click()
reload_before_save:
  before_save: await page.reload()
logs_out_at_the_end:
  before_result: await page.click("text=Logout")
title_from_the_tab:
  title: found = await page.title()
title_from_the_attribute:
  title: found = await page.get_attribute("#title", "value")
title_as_inner_text:
  title: found = await page.inner_text("#title")
note_from_the_emptied_field:
  saved: saved = await page.input_value("textarea")
asserts_the_message:
  wait: assert "edited ok" in await page.inner_text(".ok-message")
asserts_the_status:
  before_result: assert await page.locator("select[name=status] option:checked").text_content() == "resolved"
stops_on_an_error_message:
  before_title: |
    if await page.locator(".error-message").count():
        raise Exception(await page.inner_text(".error-message"))
swallows_a_stale_save:
  save: |
    try:
        await page.click("#save", timeout=1000)
    except Exception:
        pass
  wait: pass
  saved: saved = note
