// The collection's log, and undo.
import { button, card, h, loader, note, number } from "./dom.js";

const SHOWN = 200;

export function historyView(collection) {
  const list = h("");
  collection.onchange = loader(list, async () => {
    const { revisions } = await collection.call("GET", `/log?limit=${SHOWN}`);
    const undone = new Set(revisions.map(({ undoes }) => undoes));
    const latest = revisions.find(({ revision, undoes }) => undoes == null && !undone.has(revision));
    const undo = () => collection.undo(revisions[0].revision);
    const row = (entry) => h(undone.has(entry.revision) ? "li.undone" : "li",
      h("span.figure", number(entry.revision)),
      h("", h("p.text", h("strong", entry.action), " ", h("bdi", entry.note)), h("small.facts", facts(entry))),
      entry === latest && collection.mayEdit && !["build", "purge"].includes(entry.action)
        && button("", "Undo", undo, { "data-focus": "undo" }));
    return [
      h("ol.rows.history", revisions.map(row)),
      revisions.length === SHOWN && note("These are the latest; ", h("code", "ilk log"), " lists them all."),
    ];
  });
  collection.onchange();
  return h(".narrow", card("History", list));
}

function facts(entry) {
  const counts = ["added", "changed", "removed"].filter((key) => entry[key]);
  const time = new Date(entry.time).toLocaleString(undefined, { dateStyle: "medium", timeStyle: "short" });
  return [...counts.map((key) => `${number(entry[key])} ${key}`), time].join(" · ");
}
