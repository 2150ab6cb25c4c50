// Type a text, see its answer and the examples behind it, and correct it with one click.
import {
  button, card, chips, fill, form, h, labelField, listOf, loader, meter, named, neighborList, note, percent,
} from "./dom.js";

const TOP = 5;
const NEIGHBORS = 8;
const REASONS = {
  unfamiliar: "It is unlike the examples.",
  out_of_scope: "It is like the examples of “none of these”.",
  uncertain: "No label is likely enough.",
};

export function tryView(collection) {
  if (collection.info.encoder === "precomputed") {
    return h(".narrow", card("This collection holds your own vectors",
      note("It has no encoder, so it cannot answer a typed text. Send texts with their vectors to the API.")));
  }
  const [answer, neighbors] = [h(".answer", { "aria-live": "polite" }), h("")];
  const input = h("textarea.query", {
    rows: 2, dir: "auto", autofocus: true, placeholder: "Type a text to label…", "aria-label": "Text",
    value: collection.kept.text ?? "",
  });
  const filter = h("input.filter", {
    placeholder: "Filter (optional), such as tenant=acme", "aria-label": "Filter, as key=value",
    autocomplete: "off", autocapitalize: "off", value: collection.kept.filter ?? "",
  });
  const refresh = loader(answer, async () => {
    Object.assign(collection.kept, { text: input.value, filter: filter.value });
    if (!input.value.trim()) {
      fill(neighbors, note("The stored examples that are most like your text appear here."));
      return starters(collection, (text) => {
        input.value = text;
        input.focus();
        refresh();
      });
    }
    const where = parseFilter(filter.value);
    const request = { texts: [input.value], where, explain: true, k: NEIGHBORS, top: TOP };
    const [result] = (await collection.call("POST", "/classify", request)).results;
    fill(neighbors, neighborList(result.neighbors));
    return [verdict(where ? null : collection.info.rejection.threshold, result), choices(collection, result, where)];
  });
  input.oninput = filter.oninput = collection.onchange = refresh;
  refresh();
  return h(".columns", card("Your text", input, filter, answer), card("Nearest examples", neighbors));
}

/** "tenant=acme" as the `where` of a request. */
function parseFilter(typed) {
  if (!typed.trim()) return undefined;
  const [, key, value] = typed.trim().match(/^([^=]+?)\s*=\s*(.+)$/) ?? [];
  if (!key) throw new Error("Write the filter as key=value, or leave it empty.");
  return { [key]: value };
}

async function starters(collection, choose) {
  const { examples } = await collection.call("GET", "/examples?limit=3");
  return [
    note("The answer follows as you type. Or start from an example:"),
    h(".starters", examples.map(({ text }) => button("", text.slice(0, 120), () => choose(text), { dir: "auto" }))),
  ];
}

/** A filter has a threshold of its own, which the server does not tell. */
function verdict(threshold, { label, best, probability, familiarity, reason }) {
  const familiar = familiarity == null
    ? "Answered by the fast lane."
    : `Familiarity ${familiarity.toFixed(2)}${threshold == null ? "" : `, threshold ${threshold.toFixed(2)}`}.`;
  if (best == null) return h(".verdict.rejected", h("strong", "No labels yet"), note("No example has one."));
  if (reason) return h(".verdict.rejected", h("strong", "None of these"), note(`${REASONS[reason]} ${familiar}`));
  return h(".verdict",
    h("strong", { dir: "auto" }, named(label)),
    !Array.isArray(label) && h("span.probability", { title: "Probability" }, percent(probability)),
    note(familiar));
}

function choices(collection, { text, label, probabilities }, where) {
  const { mayEdit, info: { multi_label: multiLabel } } = collection;
  const given = listOf(label);
  const toggled = (name) => (given.includes(name) ? given.filter((other) => other !== name) : [...given, name]);
  const save = (to) => collection.correct(`Saved as ${named(to)}.`, [text], to, undefined, where);
  const action = (name) => {
    if (given.includes(name)) return multiLabel ? "Take off" : "Confirm";
    return multiLabel ? "Add" : "Choose";
  };
  const row = ([name, share]) => {
    const cells = [chips(name, given.includes(name) ? ".on" : ""), meter(share), h("span.figure", percent(share))];
    if (!mayEdit) return h(".choice", cells);
    const pick = () => save(multiLabel ? toggled(name) : name);
    return button(".choice", [cells, h("span.action", action(name))], pick, { "data-focus": `choice ${name}` });
  };
  const other = labelField(false, null, "Another label");
  Object.assign(other.input, { required: true }).dataset.focus = "other";
  const submit = () => save(multiLabel ? [...given, other.read()] : other.read());
  return [
    h("h3", mayEdit ? "Wrong? Click the right label, and it counts at once" : "Likeliest labels"),
    h(".choices", Object.entries(probabilities).sort((one, two) => two[1] - one[1]).map(row)),
    mayEdit && form(".line", { submit }, other.node, h("button", "Save")),
  ];
}
