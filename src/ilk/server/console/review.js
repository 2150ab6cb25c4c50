// Keeping a collection healthy: queues of an audit's suspects, and of what traffic reveals.
import {
  button, card, chips, fill, form, h, named, neighborList, note, number, percent, plural, problem, text,
} from "./dom.js";
import { queue } from "./queue.js";

const FINDINGS = 200;
const CLUSTER_TEXTS = 200; // only texts on show are labelled

export function reviewView(collection) {
  collection.onchange = () => {};
  return (collection.kept.review ??= switched([
    ["Wrong labels", auditCard(collection)],
    ["New traffic", discoverCard(collection)],
  ]));
}

function switched(choices) {
  const shown = h("");
  const choose = (chosen) => {
    buttons.forEach((each, place) => (each.ariaPressed = place === chosen));
    fill(shown, choices[chosen][1]);
  };
  const buttons = choices.map(([name], place) => button("", name, () => choose(place)));
  choose(0);
  return h(".stack.medium", h(".switch", buttons), shown);
}

/** A form whose slow result appears under it. */
function job(fields, action, run) {
  const result = h(".result");
  const submit = async () => {
    fill(result, h("p.note.working", "Working…"));
    fill(result, await run().catch(problem));
    result.querySelector(".queue")?.focus();
  };
  return [form(".line", { submit }, fields, h("button.primary", action)), result];
}

function auditCard(collection) {
  const intro = note("Each example is judged by models that have not seen it. The likeliest errors come first.");
  return card("Which examples are wrong?", job(intro, "Audit", async () => {
    const audit = await collection.call("POST", "/audit", {});
    return [
      h("p.summary", `${plural(audit.likely_errors, "likely error")} in ${plural(audit.examples, "example")}.`),
      queue(collection, audit.suspect_labels.map((found) => suspect(collection, found)), "No label looks wrong."),
      otherFindings(audit),
    ];
  }));
}

function suspect(collection, { id, text: content, label, suggested, score, likely, neighbors }) {
  const review = (message, decision, undone) =>
    collection.edit(message, "POST", "/review", { decisions: [{ id, text: content, label, ...decision }] }, undone);
  return {
    title: likely ? "Likely wrong" : "Worth a look",
    subject: h("blockquote", text(content)),
    lead: ["Labelled", chips(label), score > 0.5 ? "but the others suggest" : "with the runner-up"],
    proposal: suggested,
    evidence: neighbors.length > 0 && [h("h3", "Examples that argue for it"), neighborList(neighbors)],
    save: (to, undone) => review(`Relabelled as ${named(to)}.`, { to }, undone),
    remove: (undone) => review("Deleted.", { remove: true }, undone),
  };
}

function otherFindings({ conflicts, duplicates, outliers, overlaps, small_labels: small }) {
  const example = (found) => h(".pair", text(found.text), chips(found.label));
  const copies = ({ examples }) => examples.slice(0, 5).map(example);
  const fold = (title, findings, show) => findings.length > 0 && h("details",
    h("summary", `${title} (${number(findings.length)})`),
    h("ul.rows.findings", findings.slice(0, FINDINGS).map((found) => h("li", show(found)))));
  return [
    fold("Duplicates whose labels disagree", conflicts, copies),
    fold("Duplicates", duplicates, copies),
    fold("Outliers", outliers, example),
    fold("Labels that overlap", overlaps, ({ label, other, confused }) =>
      h(".pair", chips([label, other]), note(`${plural(confused, "example")} confused`))),
    fold("Labels with few examples", small, ({ label, texts }) => h(".pair", chips(label), note(plural(texts, "text")))),
  ];
}

function discoverCard(collection) {
  const input = h("textarea", {
    rows: 4, dir: "auto", required: true, wrap: "off", "aria-label": "Traffic",
    placeholder: "Paste recent texts, one a line. A few hundred show more than a few.",
  });
  const fields = [input, note("They are stored only if you accept them.")];
  return card("What has no label yet?", job(fields, "Discover", async () => {
    const texts = input.value.split("\n").filter((line) => line.trim());
    const found = await collection.call("POST", "/discover", { texts });
    const labelled = new Set();
    const items = [
      ...found.clusters.map((each) => cluster(collection, each, labelled)),
      ...found.label_next.map((each) => candidate(collection, each, labelled)),
    ];
    return [
      h("p.summary", `${number(found.rejected)} of ${plural(found.sampled, "text")} rejected; ${plural(found.clusters.length, "proposed label")}.`),
      h(found.drift.drifted ? "p.problem" : "p.note", withCode(`Drift: ${found.drift.explanation}.`)),
      queue(collection, items, "Nothing here is worth labelling."),
    ];
  }));
}

const withCode = (line) => line.split("`").map((part, place) => (place % 2 ? h("code", part) : part));

function cluster(collection, { name, size, keywords, nearest, texts }, labelled) {
  const shown = texts.slice(0, Math.min(CLUSTER_TEXTS, collection.limits.texts));
  const boxes = shown.map(() => h("input", { type: "checkbox", checked: true }));
  return {
    title: "A label may be missing",
    subject: [
      h("blockquote", text(keywords.join(", "))),
      note(plural(size, "like text"), nearest && [", nearest to ", h("bdi", nearest)], "."),
    ],
    lead: "Add the ticked texts as",
    proposal: collection.info.multi_label ? [name] : name,
    evidence: h("ul.rows.ticks", shown.map((each, place) => h("li", h("label", boxes[place], text(each))))),
    async save(label, undone) {
      const ticked = shown.filter((_, place) => boxes[place].checked);
      const message = `Added ${plural(ticked.length, "example")} as ${named(label)}.`;
      const done = await collection.correct(message, ticked, label, () => {
        ticked.forEach((each) => labelled.delete(each));
        undone();
      });
      if (done) ticked.forEach((each) => labelled.add(each));
      return done;
    },
  };
}

function candidate(collection, { text: content, best, probability, rejected }, labelled) {
  const guess = `${rejected ? "Rejected now; its" : "Its"} likeliest label, at ${percent(probability)}, is`;
  return {
    title: "Worth labelling",
    subject: h("blockquote", text(content)),
    lead: best == null ? "It has no likely label." : guess,
    proposal: best != null && collection.info.multi_label ? [best] : best,
    settled: () => labelled.has(content),
    save: (label, undone) => collection.correct(`Added as ${named(label)}.`, [content], label, undone),
  };
}
