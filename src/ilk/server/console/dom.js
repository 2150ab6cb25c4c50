// Building the page. Strings only ever become text nodes, so a stored text is never markup.

/** h("button.primary", {onclick}, "Save"). Children may be nested lists; false ones are skipped. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag || "div");
  node.classList.add(...classes);
  const properties = children[0]?.constructor === Object ? children.shift() : {};
  for (const [key, value] of Object.entries(properties)) {
    if (key.includes("-") || key === "list") node.setAttribute(key, value);
    else node[key] = value;
  }
  return fill(node, children);
}

export function fill(node, ...children) {
  node.replaceChildren(...children.flat(Infinity).filter(Boolean));
  return node;
}

export const number = (value) => value.toLocaleString("en");
export const plural = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
export const percent = (share) => (share == null ? "–" : `${(100 * share).toFixed(1)}%`);
export const listOf = (label) => [label ?? []].flat();
export const named = (label) => listOf(label).join(", ") || "no label";

export const button = (kind, label, onclick, properties = {}) =>
  h(`button${kind}`, { type: "button", onclick, ...properties }, label);

/** A user's text, in its own direction, and folded if long. */
export function text(content, most = 400) {
  const node = h("p.text", { dir: "auto" }, content.slice(0, most));
  if (content.length > most) node.append("… ", button(".link", "more", () => fill(node, content)));
  return node;
}

export function chips(label, kind = "") {
  const names = listOf(label).map((name) => h(`bdi.chip${kind}`, name));
  return h("span.chips", names.length ? names : h("span.chip.none", "no label"));
}

export function meter(share) {
  const level = h("span");
  level.style.width = `${100 * Math.min(Math.max(share, 0), 1)}%`;
  return h("span.meter", level);
}

export const card = (title, ...children) => h("section.card", h("h2", title), children);
export const note = (...children) => h("p.note", children);
export const problem = (error) => h("p.problem", { role: "alert" }, error.message);
export const stat = (name, value, detail) =>
  h(".stat", h("dt", name), h("dd", value, detail && h("small", detail)));

export const neighborList = (neighbors) =>
  h("ol.rows.neighbors", neighbors.map(({ text: content, label, similarity }) =>
    h("li", h("span.figure", { title: "Similarity" }, similarity.toFixed(2)), text(content), chips(label))));

/** A form that is submitted once at a time, and that Escape leaves if it can be cancelled. */
export function form(selector, { submit, cancel }, ...children) {
  const node = h(`form${selector}`, children, cancel && button("", "Cancel", cancel));
  node.addEventListener("keydown", (event) => event.key === "Escape" && cancel?.());
  node.onsubmit = async (event) => {
    event.preventDefault();
    if (node.ariaBusy === "true") return;
    node.ariaBusy = "true";
    await submit();
    node.ariaBusy = "false";
  };
  return node;
}

/** A field for one label, or for several. Any character may be in a label, so none separates. */
export function labelField(multiLabel, initial = null, placeholder = "Label") {
  let chosen = multiLabel ? listOf(initial) : [];
  const input = h("input", {
    list: "labels", placeholder, "aria-label": placeholder, autocomplete: "off", autocapitalize: "off",
    value: multiLabel ? "" : (initial ?? ""),
  });
  const picked = h("span.chips");
  const all = () => [...new Set([...chosen, input.value.trim()].filter(Boolean))];
  const choose = (labels) => {
    chosen = labels;
    const drop = (name) => {
      choose(chosen.filter((other) => other !== name));
      input.focus();
    };
    fill(picked, chosen.map((name) =>
      button(".chip", `${name} ×`, () => drop(name), { "aria-label": `Take off ${name}` })));
  };
  input.onkeydown = (event) => {
    if (!multiLabel || event.key !== "Enter" || !input.value.trim()) return;
    event.preventDefault();
    choose(all());
    input.value = "";
  };
  choose(chosen);
  const node = h(".label-field", picked, input);
  return { node, input, read: () => (multiLabel ? all() : (all()[0] ?? null)) };
}

/** Shows what `load` resolves to in `node`. One load runs at a time, and the last one wins. */
export function loader(node, load) {
  let running = false;
  let wanted = false;
  return async () => {
    wanted = true;
    if (running) return;
    running = node.ariaBusy = true;
    while (wanted) {
      wanted = false;
      const content = await load().catch(problem);
      const focus = node.contains(document.activeElement) && document.activeElement.dataset.focus;
      fill(node, content);
      if (focus) node.querySelector(`[data-focus="${CSS.escape(focus)}"]`)?.focus();
    }
    running = node.ariaBusy = false;
  };
}
