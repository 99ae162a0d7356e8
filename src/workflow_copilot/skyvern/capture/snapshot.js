// Describes the document, and the element that an action is about to use. It changes neither: all edits go to a copy,
// in a document that loads and runs nothing.
(found, [sentSheets, maxStyleChars]) => {
  const matches = [].concat(found);
  const target = matches.length === 1 ? matches[0] : null;
  const used = target === document.documentElement ? document.activeElement : target;

  // Conditions are settled here, since a replay has another window.
  const applies = (media) => !media.mediaText || matchMedia(media.mediaText).matches;
  const rulesOf = (owner) => [...owner.cssRules].map((rule) => {
    if (rule instanceof CSSImportRule) return applies(rule.media) ? rulesOf(rule.styleSheet) : "";
    if (rule instanceof CSSMediaRule) return applies(rule.media) ? rulesOf(rule) : "";
    if (rule instanceof CSSFontFaceRule || rule instanceof CSSKeyframesRule) return "";
    return rule.cssText.replace(/url\("(?:[^"\\]|\\.)*"\)/g, 'url("")');
  }).join("\n");
  const nameOf = (text) => {
    let hash = 0;
    for (let index = 0; index < text.length; index++) hash = (Math.imul(hash, 31) + text.charCodeAt(index)) | 0;
    return text.length + ":" + hash;
  };
  let styles = null;
  let sheets = [];
  try {
    const inUse = [...document.styleSheets, ...document.adoptedStyleSheets];
    const texts = inUse.filter((sheet) => !sheet.disabled && applies(sheet.media)).map(rulesOf);
    if (texts.join("").length <= maxStyleChars) {
      styles = texts.map(nameOf);
      sheets = styles.map((name, index) => [name, texts[index]]).filter(([name]) => !sentSheets.includes(name));
    }
  } catch {
    // A sheet from another origin cannot be read. The list of what is visible then stands in for all of them.
  }

  const copy = document.implementation.createHTMLDocument().importNode(document.documentElement, true);
  const twins = [copy, ...copy.querySelectorAll("*")];
  const elements = [document.documentElement, ...document.documentElement.querySelectorAll("*")];
  const visible = [];
  copy.setAttribute("unique_was", ""); // On the root, it says that the state of every field is there.
  elements.forEach((element, stamp) => {
    const twin = twins[stamp];
    twin.setAttribute("unique_id", stamp);
    // HTML can hold a field's state only in its attribute. `unique_was` lets a replay put back what that had.
    const noteState = (name, state) => {
      const was = element.type === "password" ? "" : element.getAttribute(name);
      twin.setAttribute("unique_was", element.hasAttribute(name) ? "=" + was : "");
      state === false ? twin.removeAttribute(name) : twin.setAttribute(name, state === true ? "" : state);
    };
    if (element instanceof HTMLInputElement && ["checkbox", "radio"].includes(element.type)) {
      if (element.checked !== element.defaultChecked) noteState("checked", element.checked);
    } else if (element instanceof HTMLInputElement) {
      if (element.type !== "file" && element.value !== element.defaultValue) noteState("value", element.value);
    } else if (element instanceof HTMLOptionElement) {
      if (element.selected !== element.defaultSelected) noteState("selected", element.selected);
    } else if (element instanceof HTMLTextAreaElement && element.value !== element.defaultValue) {
      twin.setAttribute("unique_was", "=" + element.defaultValue);
      twin.textContent = element.value;
    } else if (["script", "style", "noscript"].includes(element.localName)) {
      twin.replaceChildren(...(twin.firstChild ? [" "] : []));
    }
    const drawn = element instanceof HTMLOptionElement ? element.closest("select") : element;
    if (drawn?.checkVisibility({checkVisibilityCSS: true})) visible.push(stamp);
  });

  const box = used?.getBoundingClientRect();
  const onTop = box && document.elementFromPoint(box.x + box.width / 2, box.y + box.height / 2);
  return JSON.stringify({
    url: location.href,
    html: (document.compatMode === "CSS1Compat" ? "<!DOCTYPE html>" : "") + copy.outerHTML,
    styles,
    sheets,
    visible: visible.join(" "),
    element: elements.indexOf(used),
    had_text: Boolean(used?.value || used?.isContentEditable),
    is_password: used?.type === "password",
    is_covered: Boolean(onTop && !used.contains(onTop)),
    // HTML cannot say what a frame belongs to, nor put a row straight into a table, as a script can.
    is_apart: window !== window.top || Boolean(document.querySelector("table > tr")),
  });
}
