// The entry point of an exported page: one result, with hover and zoom. See export/page.py.

import { h } from "./dom";
import { Link } from "./link";
import { panels } from "./panels";
import { type Frame, type Model, panelsOf } from "./protocol";
import { messages, notes, readout } from "./report";
import { mount, rootElement } from "./shell";

interface Page {
  title: string;
  settings: [name: string, value: string][];
  frame: Frame;
}

function revive(_: string, value: { base64?: string } | null): unknown {
  if (typeof value?.base64 !== "string") return value;
  return new DataView(Uint8Array.from(atob(value.base64), (byte) => byte.charCodeAt(0)).buffer);
}

const source = document.getElementById("state")?.textContent ?? "";
const { title, settings, frame }: Page = JSON.parse(source, revive);
const state: Record<string, unknown> = {
  _frame: frame,
  _moving: null,
  _options: { is_component: panelsOf(frame).some(({ name }) => name === "rates") },
};
// Nothing ever changes, so a model has only to be read.
const model = { get: (name: string) => state[name], on: () => {} } as unknown as Model;
const link = new Link(model, new AbortController().signal);

const root = rootElement("Discrepancy explorer");
root.classList.add("tgp-page");
root.dataset.state = "idle";
const described = settings.map(([name, value]) =>
  h("span", {}, h("span", { class: "tgp-label" }, name), value),
);
root.append(
  h("h1", {}, title),
  h("div", { class: "tgp-row tgp-described" }, ...described),
  readout(link),
  messages(link),
  ...panels(link, false),
  notes(link),
);
mount(
  document.body,
  root,
  () => link.refresh(),
  () => {},
);
