// The frame around the views: the key, the choice of collection, the tabs, and the keyboard.
import { Collection, call, key } from "./api.js";
import { button, card, fill, form, h, note, problem } from "./dom.js";
import { examplesView } from "./examples.js";
import { historyView } from "./history.js";
import { labelsView } from "./labels.js";
import { reviewView } from "./review.js";
import { tryView } from "./try.js";

const VIEWS = new Map([
  ["try", tryView],
  ["examples", examplesView],
  ["labels", labelsView],
  ["review", reviewView],
  ["history", historyView],
]);
const [main, picker, tabs, access] = ["main", "#collection", "#tabs", "#access"]
  .map((selector) => document.querySelector(selector));
let collections = new Map();
let visits = 0;

const address = (collection, view, more) => `#${new URLSearchParams({ collection, view, ...more })}`;

async function start() {
  try {
    const [server, store] = await Promise.all([call("GET", "v1/server"), call("GET", "v1/collections")]);
    collections = new Map(store.collections.map(({ name }) => [name, new Collection(name, server)]));
    fill(picker, [...collections.keys()].map((name) => h("option", { value: name }, name)));
    picker.hidden = !collections.size;
    fill(access,
      !server.may_edit && h("span.chip.none", "read-only"),
      key.get() && button(".quiet", "Forget key", () => { key.forget(); location.reload(); }));
    if (collections.size) await show();
    else welcome();
  } catch (error) {
    fail(error);
  }
}

async function show() {
  const visit = ++visits;
  const wanted = new URLSearchParams(location.hash.slice(1));
  const collection = collections.get(wanted.get("collection")) ?? [...collections.values()][0];
  const view = VIEWS.has(wanted.get("view")) ? wanted.get("view") : "try";
  picker.value = collection.name;
  picker.onchange = () => (location.hash = address(picker.value, view));
  document.title = `${collection.name} · ilk`;
  fill(tabs, [...VIEWS.keys()].map((name) =>
    h("a", { href: address(collection.name, name), "aria-current": name === view && "page" }, name)));
  await collection.load();
  if (visit !== visits) return;
  const link = (to, more) => address(collection.name, to, more);
  fill(main, VIEWS.get(view)(collection, { wanted, link }));
  if (matchMedia("(hover: hover)").matches) main.querySelector("[autofocus]")?.focus();
}

function fail(error) {
  if (error.status === 401) signIn();
  else fill(main, h(".narrow", card("That did not work", problem(error), button("", "Try again", start))));
}

function signIn() {
  const wrong = Boolean(key.get());
  key.forget();
  const input = h("input", {
    type: "password", autocomplete: "current-password", required: true, pattern: "\\s*[!-~]+\\s*",
    placeholder: "Key", "aria-label": "Key",
  });
  const submit = () => {
    key.set(input.value.trim());
    return start();
  };
  fill(main, h(".narrow", card("This server needs a key",
    note("Enter its ", h("code", "ILK_API_KEY"), ", or its ", h("code", "ILK_READ_KEY"),
      " to look without editing. The key is kept until you close this tab."),
    form(".line", { submit }, input, h("button.primary", "Open")),
    wrong && problem(new Error("That key is wrong.")))));
  input.focus();
}

function welcome() {
  fill(main, h(".narrow", card("This store has no collections yet",
    note("Build the bundled sample, or your own from a file with the columns text and label:"),
    h("pre", "ilk demo\nilk build tickets tickets.csv"),
    button(".primary", "Look again", start))));
}

// Outside a field, a key presses the control that names it; "/" goes to the view's main field.
addEventListener("keydown", (event) => {
  const typing = event.target.matches("input:not([type=checkbox]), textarea, select");
  if (typing || event.repeat || event.ctrlKey || event.metaKey || event.altKey) return;
  const control = event.key === "/"
    ? main.querySelector("[autofocus]")
    : main.querySelector(`[aria-keyshortcuts="${CSS.escape(event.key.toLowerCase())}"]`);
  if (!control) return;
  event.preventDefault();
  control.focus();
  control.click();
});
addEventListener("hashchange", () => collections.size && show().catch(fail));
start();
