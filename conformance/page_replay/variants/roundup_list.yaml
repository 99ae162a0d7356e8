base:
  open: await page.goto(site + "/")
  sign_in: |
    await page.fill("[name=__login_name]", "ana")
    await page.fill("[name=__login_password]", word)
    await page.check("#remember")
    await page.click("input[type=submit][value=Login]")
    await page.wait_for_selector(".ok-message")
  order: await page.select_option("[name='@sort0']", order)
  ascending: await page.uncheck("[name='@sortdir0']")
  redisplay: await page.click("[value=Redisplay]")
  sorted: await page.wait_for_url("**/issue?*")
  next: await page.get_by_role("link", name="next >>").click()
  wait: await page.wait_for_selector("text=previous")
  titles: titles = await page.locator("table.list td:nth-child(3) a").all_inner_texts()
  statuses: statuses = await page.locator("table.list td:nth-child(4)").all_inner_texts()
  download: |
    async with page.expect_download() as started:
        await page.click("text=Download as CSV")
    await started.value
  result: |
    return {"titles": titles, "statuses": statuses}

controls_by_row:
  order: await page.locator("tr", has_text="Sort on:").get_by_role("combobox").select_option(label=order)
  ascending: await page.locator("tr", has_text="Sort on:").get_by_role("checkbox").click()
second_sort_field:
  order: await page.select_option("[name='@sort1']", order)
groups_for_sorts:
  order: await page.select_option("[name='@group0']", order)
hidden_twin_of_sort:
  order: await page.select_option("[name^='@sort']", order)
box_stays_checked:
  ascending: await page.check("[name='@sortdir0']")
first_box_by_role:
  ascending: await page.get_by_role("checkbox").first.set_checked(False)
all_boxes_unchecked:
  ascending: |
    for box in await page.get_by_role("checkbox").all():
        await box.uncheck()
all_boxes_clicked:
  ascending: |
    for box in await page.get_by_role("checkbox").all():
        await box.click()
redisplay_left_out:
  redisplay: pass
  sorted: pass
next_by_pattern:
  next: await page.get_by_text(re.compile(r"next\s*>>")).click()
next_by_offset:
  next: await page.click("a[href*='startwith=50']")
next_as_a_button:
  next: await page.get_by_role("button", name="next").click()
next_left_out:
  next: pass
  wait: pass
next_until_the_end:
  next: |
    while await page.locator("a:has-text('next >>')").count():
        async with page.expect_navigation():
            await page.click("a:has-text('next >>')")
every_page_collected:
  next: |
    titles = await page.locator("table.list td:nth-child(3) a").all_inner_texts()
    await page.click("text=next >")
  titles: titles += await page.locator("table.list td:nth-child(3) a").all_inner_texts()
next_twice:
  before_titles: await page.get_by_role("link", name="next >>").click()
next_and_back:
  before_titles: await page.go_back()
next_by_a_guessed_address:
  next: await page.goto(page.url + "&@startwith=50")
waits_a_fixed_time:
  wait: await page.wait_for_timeout(3000)
row_by_row:
  titles: |
    titles, statuses = [], []
    rows = page.locator("table.list > tbody > tr")
    for n in range(await rows.count()):
        cells = rows.nth(n).locator("td")
        if await cells.count() == 6:
            titles.append((await cells.nth(2).inner_text()).strip())
            statuses.append(await cells.nth(3).inner_text())
  statuses: pass
rows_with_the_group_headings:
  titles: |
    titles = []
    for row in (await page.locator("table.list > tbody > tr").all())[1:]:
        titles.append(await row.locator("td").nth(2).inner_text())
column_by_its_heading:
  statuses: |
    headings = await page.locator("table.list > tbody > tr:first-child th").all_inner_texts()
    column = headings.index("Status") + 1
    statuses = await page.locator(f"table.list td:nth-child({column})").all_inner_texts()
heading_with_a_plain_space:
  before_statuses: assert "Assigned To" in await page.locator("table.list th").all_inner_texts()
wrong_column:
  statuses: statuses = await page.locator("table.list td:nth-child(5)").all_inner_texts()
cells_with_their_white_space:
  titles: titles = await page.locator("table.list td:nth-child(3)").all_text_contents()
links_with_the_pager:
  titles: titles = await page.locator("table.list a").all_inner_texts()
table_by_script:
  titles: titles = await page.eval_on_selector_all("table.list td a", "links => links.map(a => a.textContent)")
table_by_handles:
  titles: titles = [await link.inner_text() for link in await page.query_selector_all("table.list td a")]
table_from_the_source:
  titles: titles = re.findall(r'href="issue\d+"[^>]*>([^<]+)<', await page.content())
table_from_the_source_with_exact_tags:
  titles: titles = re.findall(r'<a href="issue\d+">([^<]+)</a>', await page.content())
table_by_tabs:
  statuses: |
    lines = await page.locator("table.list tr:has(td.date)").all_inner_texts()
    statuses = [line.split("\t")[3].strip() for line in lines]
first_five_rows:
  before_result: titles, statuses = titles[:5], statuses[:5]
download_by_a_plain_click:
  download: await page.get_by_role("link", name="CSV").click()
download_checks_its_name:
  download: |
    async with page.expect_download() as started:
        await page.click("a[href*=export_csv]")
    assert (await started.value).suggested_filename.endswith(".csv")
download_expects_another_name:
  download: |
    async with page.expect_download() as started:
        await page.click("a[href*=export_csv]")
    assert (await started.value).suggested_filename == "issues.csv"
download_left_out:
  download: pass
download_twice:
  before_download: |
    async with page.expect_download():
        await page.click("text=Download as CSV")
download_by_goto:
  download: await page.goto(site + "/" + await page.get_attribute("a[href*=export_csv]", "href"))
download_awaited_after_the_click:
  download: |
    await page.click("text=Download as CSV")
    await page.wait_for_timeout(3000)
    await page.wait_for_event("download")
download_as_a_navigation:
  download: |
    async with page.expect_navigation():
        await page.click("text=Download as CSV")
download_from_the_wrong_link:
  download: |
    async with page.expect_download():
        await page.click("text=Show All")
download_before_reading:
  before_titles: |
    async with page.expect_download():
        await page.click("text=Download as CSV")
  download: pass
