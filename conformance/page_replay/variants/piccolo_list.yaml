base:
  open: await page.goto(site + "/")
  sign_in: |
    await page.fill("[name=username]", "ana")
    await page.fill("[name=password]", word)
    await page.click("[data-uitest=login_button]")
    await page.click("#burger_menu a")
    await page.get_by_role("link", name="orders").click()
    await page.wait_for_selector("text=ORD-201")
  next: await page.click("ul.pages li:last-child a")
  wait: await page.wait_for_selector("text=ORD-216")
  codes: codes = await page.locator(".table_wrapper tbody td:nth-child(3)").all_inner_texts()
  quantities: quantities = await page.locator(".table_wrapper tbody td:nth-child(5)").all_inner_texts()
  export: await page.click("[data-uitest=csv_button] > span")
  columns: await page.get_by_role("link", name="Columns").click()
  delimiter: await page.select_option("#delimiter", label=delimiter)
  box: await page.uncheck("#csv_id")
  download: |
    async with page.expect_download() as started:
        await page.click("[data-uitest=download_csv_button]")
    await started.value
  result: |
    return {"codes": codes, "quantities": quantities}

next_by_its_icon:
  next: await page.click("ul.pages li:last-child svg")
previous_for_next:
  next: await page.click("ul.pages a")
next_by_number:
  next: |
    await page.fill("ul.pages input", "2")
    await page.press("ul.pages input", "Enter")
next_twice:
  before_codes: |
    await page.click("ul.pages li:last-child a")
    await page.wait_for_selector("text=ORD-231")
reads_at_once:
  wait: pass
waits_for_rows_that_are_already_there:
  wait: await page.wait_for_selector(".table_wrapper tbody tr")
waits_for_a_load_that_is_over:
  wait: await page.wait_for_load_state("load")
waits_for_the_first_page_to_go:
  wait: |
    await page.wait_for_selector("text=ORD-201", state="detached")
    await page.wait_for_selector("text=ORD-230")
rows_with_those_of_the_dialog:
  codes: codes = [await row.locator("td").nth(2).inner_text() for row in await page.locator("tbody tr").all()]
rows_by_role:
  codes: |
    rows = await page.get_by_role("row").filter(has_text="ORD-").all()
    codes = [await row.get_by_role("cell").nth(2).inner_text() for row in rows]
wrong_column:
  quantities: quantities = await page.locator(".table_wrapper tbody td:nth-child(2)").all_inner_texts()
ticks_a_row_too:
  before_export: await page.locator(".table_wrapper tbody input").first.check()
export_as_a_link:
  export: await page.get_by_role("link", name="Export CSV").click()
export_by_ambiguous_text:
  export: await page.get_by_text("Export CSV").click()
columns_left_folded:
  columns: pass
box_by_label:
  box: await page.get_by_label("id", exact=True).uncheck()
box_by_click:
  box: await page.click("#csv_id")
box_left_checked:
  box: await page.check("#csv_id")
wrong_box:
  box: await page.uncheck("#csv_code")
box_before_delimiter:
  delimiter: await page.uncheck("#csv_id")
  box: await page.select_option("#delimiter", ";")
delimiter_left_out:
  delimiter: pass
delimiter_set_by_script:
  delimiter: await page.locator("#delimiter").evaluate("e => { e.value = ';' }")
first_select_on_page:
  delimiter: await page.select_option("select", index=1)
download_left_out:
  download: pass
