// Does to a form what Playwright's actions would, and works out which request a click would make. Nothing is sent.
// view.py runs this, snapshot.js and commands.js in one scope.

const CONTROLS =
  "a, area[href], button, input, select, textarea, label, summary, [onclick], [role=button], [role=link], " +
  "[role=tab], [role=menuitem], [role=option], [role=checkbox], [role=radio], [role=switch]";
const FIELDS = "input, select, textarea";
const TYPED = ["text", "email", "number", "password", "search", "tel", "url"];
const PICKED = ["color", "date", "time", "datetime-local", "month", "range", "week"];
const TOKEN = /__MASKED_page_[0-9a-f]{12}__/;

// A form's fields shadow its properties, so `form.action` may be an input.
const formProperty = (form, name) => Reflect.get(HTMLFormElement.prototype, name, form);

function kindOf(element) {
  const { localName: tag, type } = element;
  if (tag === "textarea" || (tag === "input" && [...TYPED, ...PICKED].includes(type))) return "text";
  if (tag === "select") return "select";
  if (tag === "input" && ["checkbox", "radio", "file", "hidden"].includes(type)) return type;
  if (element.isContentEditable === true) return "editor";
  if (element.matches("a[href], area[href]") && !/^\s*(#(?![/!])|javascript:|$)/i.test(element.getAttribute("href")))
    return "link";
  if (element.matches("button, input") && element.form && ["submit", "image"].includes(type)) return "submit";
  if (element.matches("a, summary, [aria-expanded], [role=tab]")) return "toggle";
  return element.matches(CONTROLS) && tag !== "label" ? "button" : "plain";
}

// Returns the element that a click on this one works: the link or button around it, or its label's field.
function controlOf(element) {
  const control = element.closest(CONTROLS) ?? element;
  return (control.localName === "label" && control.control) || control;
}

function isEnabled(element) {
  return !element.matches(":disabled") && !element.closest(`:is(${CONTROLS}, [role])[aria-disabled=true]`);
}

// A token stands for a text of another length and form, so the field must not cut it short or refuse it.
const tokensTyped = new WeakMap();

function valueOf(field) {
  const kind = kindOf(field);
  if (kind === "select") return [...field.selectedOptions].map((option) => option.value).join("\n");
  if (kind === "checkbox" || kind === "radio") return field.checked ? "on" : "";
  return tokensTyped.get(field) ?? field.value;
}

function setValue(field, value) {
  const kind = kindOf(field);
  if (kind === "select") {
    field.selectedIndex = -1;
    for (const wanted of value.split("\n")) {
      const option = [...field.options].find((one) => one.value === wanted);
      if (option) option.selected = true;
    }
  } else if (kind === "checkbox" || kind === "radio") field.checked = value !== "";
  else {
    field.value = value;
    tokensTyped.set(field, TOKEN.test(value) ? value : undefined);
  }
}

// Each edit returns why Playwright would refuse it, or nothing.
const EDITS = {
  fill(field, text) {
    if (kindOf(field) !== "text") return "is not a field that takes text";
    if (TOKEN.test(text)) return setValue(field, text);
    if (field.type === "number" || PICKED.includes(field.type)) {
      const probe = field.cloneNode();
      probe.value = text.trim();
      if (probe.value !== text.trim()) return `takes only a well-formed ${field.type}`;
      return setValue(field, probe.value);
    }
    const line = field.localName === "input" ? text.replace(/[\r\n]+$/, "").replace(/\r\n|[\r\n]/g, " ") : text;
    return setValue(field, field.maxLength < 0 ? line : line.slice(0, field.maxLength));
  },
  select(field, choices) {
    if (kindOf(field) !== "select") return "is not a <select>";
    const fits = (option, [by, wanted]) =>
      by === "either" ? [option.value, option.label].includes(wanted) : option[by] === wanted;
    const options = [...field.options];
    const chosen = options.filter((option) => choices.some((choice) => fits(option, choice)));
    const lacks = (choice) => !options.some((option) => fits(option, choice));
    if (field.multiple ? choices.some(lacks) : choices.length && !chosen.length) return "has no such option";
    field.selectedIndex = -1;
    for (const option of field.multiple ? chosen : chosen.slice(0, 1)) option.selected = true;
  },
  check(field, isChecked) {
    const kind = kindOf(field);
    if (kind !== "checkbox" && kind !== "radio") return "is not a check box or a radio button";
    if (kind === "radio" && field.checked && isChecked === false) return "is a radio button, which no click unchecks";
    field.checked = isChecked ?? (kind === "radio" || !field.checked);
  },
};

// Lists what scripts of the page may do when the element is used, as far as its markup shows.
function handlersOf(...elements) {
  const isHook = (name) => /^(on|hx-|ng-|wire:|@|x-on|data-(?!.*test|qa|cy|v-))/.test(name);
  const hooksOf = (element) =>
    element
      .getAttributeNames()
      .filter(isHook)
      .map((name) => `${name}=${element.getAttribute(name)}`);
  return elements.flatMap(hooksOf).join(" ");
}

function formRequest(form, submitter) {
  const setting = (name) => submitter?.getAttribute(`form${name}`) ?? form.getAttribute(name) ?? "";
  const method = setting("method").toUpperCase();
  if (method === "DIALOG" || !URL.canParse(setting("action"), document.baseURI)) return null;
  const url = new URL(setting("action") || location.href, document.baseURI);
  const entries = [...new FormData(form, submitter)].map(([name, value]) => [name, value.name ?? value]);
  const data = new URLSearchParams(entries).toString();
  if (method !== "POST") url.search = data;
  return {
    method: method === "POST" ? "POST" : "GET",
    url: url.href,
    body: method === "POST" ? data : "",
    target: setting("target"),
    handlers: submitter ? handlersOf(form, submitter) : handlersOf(form),
  };
}

function requestOf(control) {
  const kind = kindOf(control);
  if (kind === "submit") return formRequest(control.form, control);
  if (kind !== "link" || !URL.canParse(control.getAttribute("href"), document.baseURI)) return null;
  const url = new URL(control.getAttribute("href"), document.baseURI).href;
  const target = control.getAttribute("target") ?? document.querySelector("base[target]")?.target ?? "";
  const saves = control.hasAttribute("download");
  return { method: "GET", url, body: "", target, saves, handlers: handlersOf(control) };
}

// Enter in a field clicks its form's first button. A form with no button is sent only if it has one field.
function enterOf(element) {
  const kind = kindOf(element);
  if (["link", "submit", "button"].includes(kind)) return { control: element, request: requestOf(element) };
  const form = element.localName === "input" && element.form;
  if (!form) return { control: element, request: null };
  const button = [...document.querySelectorAll("button, input")].find(
    (one) => one.form === form && kindOf(one) === "submit",
  );
  if (button) return button.disabled ? { control: element, request: null } : enterOf(button);
  const fields = [...formProperty(form, "elements")].filter(
    (one) => one.localName === "input" && kindOf(one) === "text",
  );
  return { control: element, request: fields.length === 1 ? formRequest(form, null) : null };
}
