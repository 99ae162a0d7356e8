// The commands that view.py sends to the tab. It has the types of what they return.

let current = null;
const kept = new Map(); // The last few snapshots, which code that does not wait may still see.
const undo = [];

function setForNow(element, name, value) {
  undo.push([element, name, element.getAttribute(name)]);
  element.setAttribute(name, value);
}

// A script of the code gets these globals. The page's own scripts may have made any other.
const SCRIPT_GLOBALS = (
  "document location Array Object JSON Math Number String Boolean RegExp Set Map URL URLSearchParams " +
  "parseInt parseFloat isNaN undefined NaN Infinity encodeURIComponent decodeURIComponent"
).split(" ");

const commands = {
  open(input) {
    const earlier = current;
    current = new Snapshot(input);
    kept.delete(input.name);
    kept.set(input.name, current);
    if (kept.size > input.most_kept) kept.delete(kept.keys().next().value);
    if (earlier) current.carry(earlier, input.shared);
    current.startValues = current.values();
    const steps = current.rehearse(input.actions);
    if (earlier) current.carry(earlier, input.own);
    return { ...current.summary(), steps, values: current.edited() };
  },

  find(elements, { read, argument, every }) {
    const snapshot = [...kept.values()].find(({ root }) => root === document.documentElement);
    const list = elements.length && rowOf(elements.at(-1))?.parentElement;
    return {
      numbers: elements.map((one) => snapshot.numbers.get(one)),
      rows: elements.flatMap((one) => snapshot.numbers.get(rowOf(one)) ?? []),
      elements: elements.slice(0, 3).map((one) => snapshot.describe(one)),
      results: read
        ? elements.slice(0, every ? undefined : 1).map((one) => snapshot.read(one, read, argument) ?? null)
        : [],
      is_in_drawn_list: !!list && !isIndented(list),
    };
  },

  edit(number, name, argument) {
    const field = current.elements[number];
    const refusal = EDITS[name](field, argument) ?? "";
    return { refusal, values: current.edited() };
  },

  setValues(values) {
    current.setValues(current.startValues);
    current.setValues(Object.entries(values));
  },

  show: (name) => kept.get(name).activate(),

  showAsOld() {
    for (const [, selector, name, value] of OLD_VIEWS)
      for (const element of document.querySelectorAll(selector)) setForNow(element, name, value);
    return true;
  },

  // Gives a value to each hidden input whose token could stand for it. Returns whether there is one.
  showHiddenAs(value, isWhole) {
    // A hidden input keeps a value that is a button's caption, and the value of a guard is random.
    const captions = [...document.querySelectorAll("input[type=submit], input[type=button]")].map((one) => one.value);
    const couldHaveIt = (input) =>
      TOKEN.test(input.value) && !/csrf|xsrf|token|nonce|viewstate|validation/i.test(input.name);
    const inputs =
      isWhole && captions.includes(value)
        ? []
        : [...document.querySelectorAll("input[type=hidden]")].filter(couldHaveIt);
    for (const input of inputs) setForNow(input, "value", value);
    return inputs.length > 0;
  },

  showAsRecorded() {
    for (const [element, name, value] of undo.splice(0))
      value === null ? element.removeAttribute(name) : element.setAttribute(name, value);
  },

  // Returns the element that Tab moves to, or null if that is not sure.
  nextInTabOrder(number) {
    if (document.querySelector("[tabindex]:not([tabindex='0'], [tabindex='-1'])")) return null;
    const takesFocus = (one) =>
      one.tabIndex >= 0 && !one.matches(":disabled, a:not([href])") && current.isVisible(one) !== false;
    const next = current.elements.slice(number + 1).find(takesFocus);
    return next && current.isVisible(next) && next.type !== "radio" ? current.describe(next) : null;
  },

  // Playwright clicks the middle of an element, and tries other scroll positions while something else is on top there.
  isCovered(number) {
    const element = current.elements[number];
    const target = element.closest("button, a, [role=button], [role=link]") ?? element;
    return ["center", "end", "start"].every((block) => {
      element.scrollIntoView({ block, inline: block, behavior: "instant" });
      const box = [...element.getClientRects()].find(({ width, height }) => width * height >= 1);
      const top = box && document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2);
      return !!top && !target.contains(top);
    });
  },

  describe: (number) => current.describe(current.elements[number]),

  field: (key) => current.fields.has(key) && current.describe(current.fields.get(key)),

  title: () => document.title,

  content() {
    current.sheet.remove();
    const html = `<!DOCTYPE html>${current.root.outerHTML}`;
    document.head.append(current.sheet);
    return html;
  },

  // Lists what a selector could have meant, as selectors spell it.
  names() {
    const namesOf = (element) => [
      element.getAttribute("id") && `#${element.getAttribute("id")}`,
      ...[...element.classList].map((name) => `.${name}`),
      ...["name", "placeholder", "aria-label", "title", "alt", "data-testid"].map((name) => element.getAttribute(name)),
      element.matches(CONTROLS) ? labelOf(element)[1] : flat(ownText(element)),
    ];
    const shown = [...document.body.querySelectorAll("*")].filter((one) => !one.matches(UNRENDERED));
    return [...new Set(shown.flatMap(namesOf))].filter((name) => name && name.length <= 80);
  },

  // `make` gives the code's script, with its globals looked up in the scope that it is passed.
  async runScript(make, args, ownKeys) {
    const samples = [
      document,
      location,
      ...["input", "img", "a", "form", "iframe"].map((tag) => document.createElement(tag)),
    ];
    let strayed = ownKeys.find((key) => samples.some((sample) => key in sample)) ?? "";
    if (strayed) return { result: null, strayed, failed: false, changed: false };
    const masked = document.querySelectorAll("input[type=hidden][value]");
    for (const input of masked)
      Object.defineProperty(input, "value", {
        configurable: true,
        get: () => (strayed ||= "the value of a hidden input"),
      });
    const scope = new Proxy(Object.create(null), {
      has: () => true,
      get(_, name) {
        if (name === "window") return scope;
        if (SCRIPT_GLOBALS.includes(name)) return globalThis[name];
        if (typeof name === "string") strayed ||= name;
      },
    });
    const state = () => JSON.stringify([document.documentElement.outerHTML, location.href, current.edited()]);
    const before = state();
    let result;
    let failed = false;
    try {
      const script = make(scope);
      result = await (typeof script === "function" ? script(...args) : script);
    } catch {
      failed = true;
    }
    for (const input of masked) delete input.value;
    let isData = true;
    const text = JSON.stringify(result ?? null, (_, value) => {
      const isPlain =
        typeof value !== "object" ||
        !value ||
        Array.isArray(value) ||
        Object.getPrototypeOf(value) === Object.prototype;
      isData &&= isPlain && typeof value !== "function" && (typeof value !== "number" || Number.isFinite(value));
      return isPlain ? (value ?? null) : null;
    });
    return { result: JSON.parse(text ?? "null"), strayed, failed: failed || !isData, changed: state() !== before };
  },
};

globalThis.replay = async (name, ...args) => JSON.stringify((await commands[name](...args)) ?? null);
