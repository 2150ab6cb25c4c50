// Calls to the server, and the one way to edit: say what happened, and offer to undo it.
import { button, fill, h } from "./dom.js";

const KEY = "ilk-key";
const TOAST_MS = 12000;
let toastTimer;

/** The key lasts as long as this tab. */
export const key = {
  get: () => sessionStorage.getItem(KEY),
  set: (value) => sessionStorage.setItem(KEY, value),
  forget: () => sessionStorage.removeItem(KEY),
};

/** Browsers resolve "." and ".." even when encoded. ilk trims names, so a space protects them. */
export const segment = (name) => encodeURIComponent(/^\.+$/.test(name) ? ` ${name}` : name);

export async function call(method, path, body) {
  const headers = {};
  if (key.get()) headers.Authorization = `Bearer ${key.get()}`;
  if (body) headers["Content-Type"] = "application/json";
  const response = await fetch(path, { method, headers, body: body && JSON.stringify(body) })
    .catch(() => Promise.reject(new Error("The server does not answer. Is it still running?")));
  if (response.ok) return response.json();
  const { detail = `the server answered ${response.status}` } = await response.json().catch(() => ({}));
  const message = `${detail[0].toUpperCase()}${detail.slice(1)}.`;
  throw Object.assign(new Error(message), { status: response.status });
}

export function toast(message, { failed = false, action } = {}) {
  const node = document.getElementById("toast");
  const close = () => fill(node);
  const dismiss = button(".quiet", "×", close, { "aria-label": "Dismiss" });
  fill(node, h(failed ? ".toast.failed" : ".toast", h("span", message), action, dismiss));
  clearTimeout(toastTimer);
  toastTimer = setTimeout(close, TOAST_MS);
}

export class Collection {
  constructor(name, server) {
    Object.assign(this, { name, mayEdit: server.may_edit, limits: server.limits });
    /** What a view wants to find again after a visit to another. */
    this.kept = {};
    /** The view on show sets this. */
    this.onchange = () => {};
  }

  call(method, path, body) {
    return call(method, `v1/collections/${segment(this.name)}${path}`, body);
  }

  async load() {
    this.info = await this.call("GET", "");
    this.labels = Object.entries(this.info.labels).sort((one, other) => other[1] - one[1]);
    fill(document.getElementById("labels"), this.labels.map(([value]) => h("option", { value })));
  }

  /** True if the server took the edit. `undone` runs if the user then takes it back. */
  async edit(message, method, path, body, undone) {
    try {
      const done = await this.call(method, path, body);
      const changed = done.added + done.replaced + done.removed > 0;
      const undo = async () => (await this.undo(done.revision)) && undone?.();
      const created = done.new_labels.map(({ label, near }) => {
        const hint = near.length ? `, spelled nearly like “${near.join("”, “")}”` : "";
        return `New label: “${label}”${hint}.`;
      });
      toast([changed ? message : "Nothing changed.", ...created, ...done.warnings].join(" "), {
        action: changed && path !== "/undo" && button(".undo", "Undo", undo),
      });
    } catch (error) {
      toast(error.message, { failed: true });
      return false;
    }
    await this.load().catch((error) => toast(error.message, { failed: true }));
    this.onchange();
    return true;
  }

  undo(revision) {
    return this.edit("Undone.", "POST", "/undo", { revision });
  }

  correct(message, texts, label, undone, where) {
    const examples = texts.map((text) => ({ text, label }));
    return this.edit(message, "POST", "/correct", { examples, where }, undone);
  }
}
