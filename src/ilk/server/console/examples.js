// Browse, search, add, change and delete examples.
import { segment } from "./api.js";
import { button, card, chips, fill, form, h, labelField, loader, named, note, number, text } from "./dom.js";

const PAGE = 25;

export function examplesView(collection, { wanted }) {
  let offset = 0;
  const encodes = collection.info.encoder !== "precomputed";
  const [list, adding] = [h(""), h("")];
  const search = h("input", { type: "search", autofocus: true, placeholder: "Search", "aria-label": "Search" });
  const mode = h("select", { "aria-label": "Search by", hidden: !encodes },
    h("option", { value: "words" }, "by words"), h("option", { value: "meaning" }, "by meaning"));
  const label = h("select", { "aria-label": "Label" });
  const listLabels = (chosen) => fill(label, h("option", { value: "" }, "All labels"),
    collection.labels.map(([value, count]) =>
      h("option", { value, selected: value === chosen }, `${value} (${number(count)})`)));

  async function find() {
    if (mode.value === "meaning" && search.value.trim()) {
      const where = label.value ? { label: label.value } : null;
      const { results } = await collection.call("POST", "/search", { texts: [search.value], k: PAGE, where });
      return { examples: results[0].neighbors, total: results[0].neighbors.length };
    }
    const query = new URLSearchParams({ label: label.value, containing: search.value, offset, limit: PAGE });
    const page = await collection.call("GET", `/examples?${query}`);
    if (page.examples.length || !offset) return page;
    offset -= PAGE; // the last page has emptied
    return find();
  }
  const refresh = loader(list, async () => {
    const { examples, total } = await find();
    if (!total) return note("No example matches.");
    const turn = (name, to, disabled) => button("", name, () => go(to), { disabled, "data-focus": name });
    return [
      h("ul.rows.examples", examples.map((example) => row(collection, example, encodes))),
      h(".pager",
        note(`${number(offset + 1)}–${number(offset + examples.length)} of ${number(total)}`),
        turn("Previous", offset - PAGE, !offset),
        turn("Next", offset + PAGE, offset + PAGE >= total)),
    ];
  });
  function go(to) {
    offset = to;
    scrollTo(0, 0);
    refresh();
  }
  function add() {
    const save = async (text, label) =>
      (await collection.edit(`Added as ${named(label)}.`, "POST", "/examples", { examples: [{ text, label }] }))
      && add();
    const cancel = () => {
      fill(adding);
      adder.focus();
    };
    edit(adding, collection, { text: "", label: label.value || null }, save, cancel);
  }
  const adder = collection.mayEdit && encodes && button(".primary", "Add example", add);

  search.oninput = mode.onchange = label.onchange = () => go(0);
  collection.onchange = () => listLabels(label.value) && refresh();
  listLabels(wanted.get("label"));
  refresh();
  return card("Examples", h(".line.tools", search, mode, label, adder), adding, list);
}

function row(collection, example, encodes) {
  const { id, label, metadata = {}, similarity } = example;
  const [node, path] = [h("li"), `/examples/${segment(id)}`];
  const facts = Object.entries(metadata).map(([key, value]) => `${key}: ${JSON.stringify(value)}`);
  const save = (text, label) => collection.edit("Saved.", "PATCH", path, { text, label });
  const cancel = () => show().querySelector(".actions button").focus();
  const action = (name, onclick) =>
    button(".quiet", name, onclick, { "aria-label": `${name} example ${id}`, "data-focus": `Edit ${id}` });
  const show = () => fill(node,
    h("", text(example.text),
      h("small.facts", [`#${id}`, similarity && `similarity ${similarity.toFixed(2)}`, ...facts].filter(Boolean).join(" · "))),
    chips(label),
    collection.mayEdit && h("span.actions",
      action("Edit", () => edit(node, collection, example, save, cancel, !encodes)),
      action("Delete", () => collection.edit("Deleted.", "DELETE", path))));
  return show();
}

/** `save` gets the text only if it was changed, since a text area rewrites line ends. */
function edit(node, collection, { id, text, label }, save, cancel, readOnly = false) {
  const input = h("textarea", {
    rows: 2, dir: "auto", required: true, readOnly, placeholder: "Text", "aria-label": "Text", value: text,
  });
  const [before, field] = [input.value, labelField(collection.info.multi_label, label)];
  const submit = () => save(input.value === before ? undefined : input.value, field.read() ?? []);
  const editor = form(".line.editor", { submit, cancel }, input, field.node, h("button.primary", "Save"));
  for (const control of editor.elements) control.dataset.focus = `Edit ${id}`;
  fill(node, editor);
  input.focus();
}
