// Prepares the recorded page that is in the tab, and answers questions about its elements. An element is known by its
// number in document order.

const UNRENDERED = "script, style, template, noscript, option, optgroup, datalist, svg *, input[type=hidden]";
const NEVER_LISTED = "[class*=select2-hidden], [class*=select2-offscreen], [class*=ui-select-offscreen]";
const COOKIE_NOTICE = ":is([id*=cookie i], [class*=cookie i], [aria-label*=cookie i], [id^=onetrust]):not(html, body)";
const LONGEST_LISTED_TEXT = 5000;

// Playwright 1.46 sees these elements otherwise than later versions do. Each row has the words of a selector that can
// be affected, the elements, and an attribute that makes a later version see them as 1.46 does.
const OLD_VIEWS = [
  ["cell rowheader columnheader", "th:not([role], [scope=col], [scope=row])", "role", "cell"],
  ["textbox button", "input[type=file]:not([role])", "role", "textbox"],
  ["search", "search:not([role])", "role", "generic"],
  ["spinbutton", "input[type=number][placeholder]", "placeholder", ""],
  ["text", "input[type=reset][value]", "value", ""],
];

// A form's fields shadow its properties, and one may well be named `children`.
const childrenOf = (element) => [...element.childNodes].filter((node) => node.nodeType === 1);
const flat = (text) => (text ?? "").replace(/\s+/g, " ").trim();
const ownText = (element) =>
  [...element.childNodes].map((node) => (node.nodeType === 3 ? node.data.trim() : "")).join("");
const isIndented = (element) => [...element.childNodes].some((node) => node.nodeType === 3 && node.data.includes("\n"));

// A table's head is often drawn before its data has come, so it counts as no row.
const rowOf = (element) => element.closest("tr:has(> td), li");

function hasBox(element) {
  const style = getComputedStyle(element);
  if (style.display === "contents") return ownText(element) !== "" || childrenOf(element).some(hasBox);
  const { width, height } = element.getBoundingClientRect();
  return element.checkVisibility() && style.visibility === "visible" && width > 0 && height > 0;
}

function pathOf(element) {
  const parent = element.parentElement;
  return parent ? `${pathOf(parent)}>:nth-child(${childrenOf(parent).indexOf(element) + 1})` : ":root";
}

// Names an element as a person would: `button "Save"`.
function labelOf(element) {
  const kind = kindOf(element);
  const attribute = (name) => flat(element.getAttribute(name));
  const nouns = { text: "field", select: "list", checkbox: "check box", radio: "radio button", submit: "button" };
  const noun =
    nouns[kind] ??
    (element.localName === "a"
      ? "link"
      : kind === "button" || element.localName === "button"
        ? "button"
        : `<${element.localName}>`);
  const isButton = noun === "button" && element.localName === "input";
  const text = element.matches(FIELDS)
    ? isButton
      ? element.value
      : element.labels?.[0]?.textContent
    : element.textContent;
  const names = ["aria-label", "placeholder", "title", "alt", "name", "id"].map(attribute);
  const icon = element.querySelector("img, svg, i");
  names.push(...["alt", "aria-label", "data-icon", "class"].map((name) => flat(icon?.getAttribute(name))));
  return [noun, [flat(text), ...names].find(Boolean)?.slice(0, 1000) ?? ""];
}

const NAMING = ["id", "name", "type", "role", "aria-label", "placeholder", "data-testid", "alt", "title"];
const MOST_NAMING = 3;
const LONGEST_NAME = 60;
const APART = "address, br, dd, div, dt, h1, h2, h3, h4, h5, h6, li, p, td, th";

// Returns the start of an element's text, without what a person can type or choose in it.
function textIn(element, room = 1000) {
  if (element.matches(`${FIELDS}, ${UNRENDERED}`) || element.isContentEditable === true) return "";
  let text = "";
  for (const node of element.childNodes) {
    if (text.length >= room) break;
    if (node.nodeType === 3) text += node.data.replace(/\s+/g, " ");
    else if (node.nodeType === 1) text += textIn(node, room - text.length);
  }
  return (element.matches(APART) ? ` ${text} ` : text).replace(/ +/g, " ");
}

// Gives an element's tag, a few attributes that name it, and its text or a field's label. It never gives a field's value.
function markupOf(element) {
  const attribute = (name) => [name, flat(element.getAttribute(name))];
  // A long one is left out, since a secret that is cut short would no longer be recognized.
  const fits = ([, value]) => value && value.length <= LONGEST_NAME;
  const named = NAMING.map(attribute).filter(fits).slice(0, MOST_NAMING);
  const holder = element.matches(FIELDS) ? element.labels?.[0] : element;
  const isButton = element.matches("input:is([type=submit], [type=button], [type=reset])");
  const text = flat(isButton ? element.value : holder && textIn(holder)).slice(0, 1000);
  // An icon has no text, and is known by what it shows.
  const isIcon = !text && element.matches(":is(a, button):has(img, svg, i):not(:has(textarea, [contenteditable]))");
  const attributes = named.length ? named : [attribute("class")].filter(fits);
  return [element.localName, Object.fromEntries(attributes), isIcon && !named.length ? labelOf(element)[1] : text];
}

// A test's capture writes a field's state into its attribute, and notes here what that had: "=" and its text, or nothing.
const WAS = "unique_was";

function restoreAttributes(fields) {
  const nameOf = (one) =>
    one.localName === "option" ? "selected" : /checkbox|radio/.test(one.type) ? "checked" : "value";
  const states = fields.map((field) => field[nameOf(field)]);
  for (const field of fields) {
    const was = field.getAttribute(WAS);
    field.removeAttribute(WAS);
    if (field.localName === "textarea") field.textContent = was.slice(1);
    else if (was) field.setAttribute(nameOf(field), was.slice(1));
    else field.removeAttribute(nameOf(field));
  }
  fields.forEach((field, index) => (field[nameOf(field)] = states[index]));
}

class Snapshot {
  constructor({ stamp, visible, styles }) {
    this.root = document.documentElement;
    this.url = location.href;
    for (const overlay of this.root.querySelectorAll("[data-pw-overlay], #boundingBoxContainer")) overlay.remove();
    this.sheet = document.head.appendChild(document.createElement("style"));
    this.elements = [...document.querySelectorAll("*")];
    this.numbers = new Map(this.elements.map((element, number) => [element, number]));
    // A live page has neither the stamps nor the empty styles that taking a screenshot leaves behind.
    this.stamped = new Map();
    for (const element of this.root.querySelectorAll(`[${stamp}], [style=""]`)) {
      if (element.hasAttribute(stamp)) this.stamped.set(element.getAttribute(stamp), element);
      element.removeAttribute(stamp);
      if (element.getAttribute("style") === "") element.removeAttribute("style");
    }
    this.hasEveryState = this.root.hasAttribute(WAS);
    this.root.removeAttribute(WAS);
    restoreAttributes([...this.root.querySelectorAll(`[${WAS}]`)]);
    const sheets = [...this.root.querySelectorAll("style")].filter((one) => one !== this.sheet);
    // A script that adds rules leaves an empty tag.
    const lacksRules = sheets.some((one) => !one.textContent.trim() || one.textContent.includes("@import"));
    this.hasStyles = styles !== null || !(lacksRules || this.root.querySelector("link[rel~=stylesheet i]"));
    this.listed = new Set();
    this.hidden = new Set();
    this.sheet.textContent = `noscript{display:none!important}\n${styles ?? ""}`;
    if (!this.hasStyles && visible) this.followList(visible);
    this.keyFields();
    // Skyvern lists each visible element that has a shadow root, and what is inside. A frame's stamps begin otherwise.
    const isCustom = (one) => one?.localName.includes("-") && !one.closest("svg, [ng-version]");
    const [frame] = this.stamped.keys().next().value ?? "";
    this.mayHaveShadowRoots = visible
      ? visible.some((one) => (this.stamped.has(one) ? isCustom(this.stamped.get(one)) : one[0] === frame))
      : this.elements.some(isCustom);
  }

  // Skyvern lists each visible text and usable control. One that it left out, with nothing listed inside, was hidden.
  followList(visible) {
    const listed = visible.map((one) => this.stamped.get(one)).filter(Boolean);
    for (let element of listed)
      for (; element && !this.listed.has(element); element = element.parentElement) this.listed.add(element);
    const wouldBeListed = (element) => {
      if (element.matches(UNRENDERED)) return false;
      if (element.matches("input, select, textarea, button, table"))
        return (
          !element.matches(`:disabled, [readonly], ${NEVER_LISTED}`) ||
          (element.localName === "button" && !!ownText(element))
        );
      const { length } = ownText(element);
      return (length > 0 && length <= LONGEST_LISTED_TEXT) || childrenOf(element).some(wouldBeListed);
    };
    for (const parent of this.listed)
      if (parent !== this.root)
        for (const child of childrenOf(parent))
          if (!this.listed.has(child) && wouldBeListed(child)) this.hidden.add(child);
    // An icon has no size without the styles that draw it.
    const empty = listed.filter((one) => !one.firstElementChild && one.matches("a, span, i, div") && !ownText(one));
    const rule = (elements, style) => elements.map((one) => `${pathOf(one)}{${style}}`).join("");
    this.sheet.textContent += rule([...this.hidden], "display:none!important") + rule(empty, "padding:1px");
  }

  // A field's key stays the same in the next snapshot of the page, where its number may not.
  keyFields() {
    this.fields = new Map();
    this.keys = new Map();
    for (const field of this.root.querySelectorAll(FIELDS)) {
      const kind = kindOf(field);
      if (!["text", "select", "checkbox", "radio"].includes(kind)) continue;
      const name = JSON.stringify([
        kind,
        field.name || field.id,
        field.matches("[type=checkbox], [type=radio]") && field.value,
      ]);
      let key = name;
      for (let count = 2; this.fields.has(key); count++) key = name + count;
      this.fields.set(key, field);
      this.keys.set(field, key);
    }
    this.drawnValues = this.values();
  }

  values() {
    return new Map([...this.fields].map(([key, field]) => [key, valueOf(field)]));
  }

  edited() {
    return Object.fromEntries([...this.values()].filter(([key, value]) => value !== this.startValues.get(key)));
  }

  setValues(values) {
    for (const [key, value] of values)
      if (valueOf(this.fields.get(key)) !== value) setValue(this.fields.get(key), value);
  }

  // Brings in what was typed on the snapshot before, unless the page has since drawn the field with another value.
  carry(earlier, values) {
    const stays = ([key]) => this.fields.has(key) && this.drawnValues.get(key) === earlier.drawnValues.get(key);
    this.setValues(Object.entries(values).filter(stays));
  }

  // Returns true or false, or null if only the styles could tell.
  isVisible(element) {
    if (this.listed.has(element) || element.matches(NEVER_LISTED)) return true;
    for (let above = element; above; above = above.parentElement) if (this.hidden.has(above)) return false;
    const shows = hasBox(element);
    if (this.hasStyles) return shows || (element.checkVisibility() && element.matches("img, :has(img)") ? null : false);
    if (!element.checkVisibility() && element.closest("[hidden], [style*=none], [type=hidden], head, option, details"))
      return false;
    return shows && !this.listed.size ? true : null;
  }

  target(control, request) {
    const row = control.closest("tr, li");
    return {
      number: this.numbers.get(control),
      kind: kindOf(control),
      label: labelOf(control),
      key: this.keys.get(control) ?? "",
      row: row ? flat(row.textContent).slice(0, 300) : "",
      form: this.numbers.get(control.form) ?? null,
      is_about_cookies: !!control.closest(COOKIE_NOTICE) || /cookie/i.test(labelOf(control)[1]),
      handlers: handlersOf(control),
      request,
    };
  }

  describe(element) {
    const control = controlOf(element);
    const enter = enterOf(control);
    const path = [];
    for (let above = element; above; above = above.parentElement) path.push(this.numbers.get(above));
    const row = rowOf(element);
    return {
      path,
      label: labelOf(element),
      markup: markupOf(element),
      type: control.matches(`${FIELDS}, button`) ? control.type : "",
      value: this.keys.has(control) ? valueOf(control) : "",
      is_visible: this.isVisible(element),
      is_enabled: isEnabled(control),
      is_read_only: control.matches(`:is(${FIELDS})[readonly]`),
      row: row ? this.numbers.get(row) : null,
      click: this.target(control, requestOf(control)),
      enter: this.target(enter.control, enter.request),
    };
  }

  // Does the run's actions, notes what each one came to, and puts the fields back.
  rehearse(actions) {
    let focus = null;
    const steps = actions.map(({ kind, element: stamp, value }) => {
      const element = stamp ? this.stamped.get(stamp) : kind === "press" && focus;
      if (!element || kind === "other") return { element: null, values: this.edited() };
      focus = controlOf(element);
      const described = this.describe(element);
      let refusal;
      if (kind === "select" || (kind === "fill" && kindOf(focus) === "select"))
        refusal =
          EDITS.select(
            focus,
            value.split("\n").map((one) => ["value", one]),
          ) && EDITS.select(focus, [["label", value]]);
      else if (kind === "fill") refusal = EDITS.fill(focus, value);
      else if (kind === "check" || kind === "uncheck") refusal = EDITS.check(focus, kind === "check");
      else if (kind === "click") EDITS.check(focus, null);
      return { element: refusal ? null : described, values: this.edited() };
    });
    this.setValues(this.startValues);
    return steps;
  }

  summary() {
    const parents = [...document.body.querySelectorAll(":has(> *)")].filter((one) => !one.closest("svg, tr"));
    const mayRun = "script:not([type*=json], [type*=template])";
    const has = (selector) => this.root.querySelector(selector) !== null;
    const hasScripts =
      has(mayRun) || this.elements.some((one) => one.getAttributeNames().some((name) => name.startsWith("on")));
    const mayDraw = [...this.root.querySelectorAll(mayRun)].some(
      (one) => one.hasAttribute("src") || !one.textContent.endsWith("/* draws nothing */"),
    );
    const describeField = ([key, field]) => [
      key,
      {
        label: labelOf(field),
        value: this.startValues.get(key),
        form: field.name ? (this.numbers.get(field.form) ?? null) : null,
        is_in_html:
          this.hasEveryState ||
          field.matches(
            "[value]:not([type=checkbox], [type=radio]), [checked], :has([selected]), textarea:not(:empty)",
          ),
        is_for_all_rows: field.matches(":is(thead, th) [type=checkbox]:not(tbody tr + tr *)"),
        is_secret: field.type === "password",
        options: [...(field.options ?? [])].map((one) => [one.value, one.label]),
      },
    ];
    return {
      has_styles: this.hasStyles,
      has_scripts: hasScripts,
      // A template mostly leaves line breaks between its tags, and a script does not.
      is_drawn_by_scripts: mayDraw && parents.filter(isIndented).length < parents.length / 2,
      may_have_shadow_roots: hasScripts && this.mayHaveShadowRoots,
      old_words: OLD_VIEWS.flatMap(([words, selector]) => (has(selector) ? words.split(" ") : [])),
      stamps: Object.fromEntries([...this.stamped].map(([stamp, one]) => [stamp, this.numbers.get(one)])),
      fields: Object.fromEntries([...this.fields].map(describeField)),
    };
  }

  read(element, name, argument) {
    const field =
      element.closest("label")?.control && !element.matches(FIELDS) ? element.closest("label").control : element;
    if (name === "inner_text") return element.innerText;
    if (name === "text_content") return element.textContent;
    if (name === "inner_html") return element.innerHTML;
    if (name === "get_attribute") return element.getAttribute(argument);
    if (name === "is_enabled") return isEnabled(controlOf(element));
    if (name === "input_value") return field.matches(FIELDS) ? (tokensTyped.get(field) ?? field.value) : undefined;
    if (field.matches("input[type=checkbox], input[type=radio]")) return field.checked;
    return field.hasAttribute("aria-checked") ? field.getAttribute("aria-checked") === "true" : undefined;
  }

  activate() {
    if (document.documentElement === this.root) return;
    document.documentElement.replaceWith(this.root);
    history.replaceState(null, "", this.url);
  }
}
