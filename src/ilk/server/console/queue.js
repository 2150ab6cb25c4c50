// A review queue: one proposal at a time, to accept, change or skip. Each decision is one edit.
import { button, chips, fill, form, h, labelField, meter, note, number, plural } from "./dom.js";

/**
 * An item shows a `title`, a `subject`, a `lead` into its `proposal` (a label, or null), and any
 * `evidence`. `save(label, undone)` makes the edit.
 * It may have `remove(undone)`, and `settled()` if an earlier decision can make it needless.
 */
export function queue(collection, items, emptyMessage) {
  const node = h(".queue", { tabIndex: -1 });
  const decided = new Set();
  let place = 0;
  let saving = false;

  function go(to, step = 1) {
    place = to;
    while (items[place] && !decided.has(items[place]) && items[place].settled?.()) place += step;
    place = Math.max(place, 0);
    show().focus({ preventScroll: true });
  }

  async function decide(act) {
    if (saving) return;
    const [at, item] = [place, items[place]];
    saving = true;
    const done = await act(() => {
      decided.delete(item);
      go(at);
    });
    saving = false;
    if (!done) return;
    decided.add(item);
    go(at + 1);
  }

  const key = (kind, name, onclick, disabled = false) => button(kind, [name, h("kbd", name[0])], onclick, {
    disabled, "aria-keyshortcuts": name[0].toLowerCase(),
  });

  function controls(item) {
    const line = h(".line");
    const save = (label) => decide((undone) => item.save(label, undone));
    const change = () => {
      const field = labelField(collection.info.multi_label, item.proposal);
      field.input.required = !collection.info.multi_label;
      const handlers = { submit: () => save(field.read()), cancel: () => go(place) };
      fill(line, form(".line", handlers, field.node, h("button.primary", "Save")));
      field.input.focus();
      field.input.select();
    };
    const open = collection.mayEdit && !decided.has(item);
    return fill(line,
      open && key(".primary", "Accept", () => save(item.proposal), item.proposal == null),
      open && key("", "Change", change),
      key("", "Skip", () => go(place + 1)),
      open && item.remove && key(".quiet", "Delete", () => decide(item.remove)),
      back());
  }

  const back = () => key(".quiet.last", "Back", () => go(place - 1, -1), !place);

  function show() {
    const item = items[place];
    if (!items.length) return fill(node, note(emptyMessage));
    if (!item) {
      const made = `${plural(decided.size, "decision")} on ${plural(items.length, "proposal")}.`;
      return fill(node, h("h3", "That was the last one"), note(made), h(".line", back()));
    }
    return fill(node,
      h(".progress", h("h3", item.title), meter(place / items.length),
        h("span.figure", `${number(place + 1)} of ${number(items.length)}`)),
      item.subject,
      h("p.proposal", item.lead, item.proposal != null && chips(item.proposal, ".on"),
        decided.has(item) && h("span.chip.none", "decided")),
      controls(item),
      item.evidence);
  }
  return show();
}
