// How many examples each label has, and what moving the threshold would cost.
import { button, card, fill, form, h, labelField, meter, note, number, percent, plural, stat } from "./dom.js";

const COSTS = [
  ["kept", "Answered", "of in-scope texts"],
  ["accuracy_when_kept", "Right", "of those answers"],
  ["out_of_scope_recall", "Rejected", "of out-of-scope texts"],
];

export function labelsView(collection, { link }) {
  const node = h(".stack");
  collection.onchange = () => fill(node,
    overview(collection),
    h(".columns", card("Examples per label", counts(collection, link)), card("Threshold", threshold(collection.info))));
  return collection.onchange();
}

function overview({ info, labels }) {
  const { fast_lane: lane, freshness } = info;
  return h("dl.card.stats",
    stat("Examples", number(info.examples), info.unlabelled && `${number(info.unlabelled)} with no label`),
    stat("Labels", number(labels.length), info.multi_label ? "several a text" : "one a text"),
    stat("Revision", number(info.revision), `${plural(freshness.changed_texts, "text")} changed since the fit`),
    stat("Fast lane", lane.open ? percent(lane.share) : "closed", lane.open ? "of texts skip the encoder" : lane.explanation));
}

function counts(collection, link) {
  if (!collection.labels.length) return note("No example has a label yet.");
  const most = collection.labels[0][1];
  return h("ul.rows.counts", collection.labels.map(([label, count]) => {
    const node = h("li");
    const show = () => fill(node,
      h("a", { href: link("examples", { label }), dir: "auto" }, label),
      meter(count / most),
      h("span.figure", number(count)),
      collection.mayEdit && button(".quiet", "Rename", rename, { "aria-label": `Rename ${label}` }));
    function rename() {
      const field = labelField(false, label, "A new name, or a label to merge into");
      const submit = () =>
        collection.edit(`${label} is now ${field.read()}.`, "POST", "/relabel", { labels: [label], to: field.read() ?? "" });
      const cancel = () => show().querySelector("button").focus();
      fill(node, form(".line", { submit, cancel }, field.node, h("button.primary", "Save")));
      field.input.focus();
      field.input.select();
    }
    return show();
  }));
}

function threshold({ name, rejection: now }) {
  const state = note(now.threshold == null
    ? "No text is rejected as unfamiliar."
    : ["A text whose familiarity is below ", h("strong", now.threshold.toFixed(3)), ` gets “none of these”. The threshold: ${now.explanation}.`]);
  const others = now.trade_off.filter((cost) => cost.threshold != null && cost.threshold !== now.threshold);
  if (!others.length) return state;
  const stops = [now, ...others].sort((one, other) => other.kept - one.kept);
  const known = COSTS.filter(([key]) => others[0][key] != null);
  const [figures, advice] = [h("dl.stats"), h("")];
  const slider = h("input", {
    type: "range", min: 0, max: stops.length - 1, value: stops.indexOf(now), "aria-label": "Threshold",
  });
  slider.oninput = () => {
    const cost = stops[slider.value];
    const shown = cost.threshold?.toFixed(3) ?? "none";
    const change = (key) => {
      const points = 100 * (cost[key] - now[key]);
      return cost !== now && h("span.change", `${points < 0 ? "−" : "+"}${Math.abs(points).toFixed(1)} points`);
    };
    slider.ariaValueText = shown;
    fill(figures,
      stat("Threshold", shown, cost === now ? "as it is now" : "if you moved it"),
      known.map(([key, title, detail]) => stat(title, percent(cost[key]), [detail, change(key)])));
    fill(advice, cost === now
      ? note("Drag to see what another threshold would cost. Nothing changes here.")
      : [note("To set it:"), h("pre", `ilk calibrate ${quoted(name)} --keep ${cost.kept.toFixed(2)}`)]);
  };
  slider.oninput();
  return [state, slider, h(".ends", h("span", "answers more"), h("span", "rejects more")), figures, advice];
}

const quoted = (word) => (/^[\w./-]+$/.test(word) ? word : `'${word.replaceAll("'", "'\\''")}'`);
