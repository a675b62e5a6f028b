// The anywidget entry point: builds one view, and takes it down again.

import type { RenderProps } from "@anywidget/types";
import { settings } from "./controls/settings";
import { h } from "./dom";
import { attachHelp } from "./help";
import { Link } from "./link";
import { panels } from "./panels";
import type { State } from "./protocol";
import { messages, notes, readout } from "./report";

function render({ model, el }: RenderProps<State>): () => void {
  const lifetime = new AbortController();
  const link = new Link(model, lifetime.signal);
  const root = h("div", {
    class: "tgp-explorer mathjax_ignore tex2jax_ignore",
    role: "group",
    "aria-label": "Discrepancy explorer",
  });
  // Otherwise JupyterLab takes the keys for notebook commands. It looks at the focused element.
  root.addEventListener("focusin", (event) => {
    (event.target as Element).setAttribute("data-lm-suppress-shortcuts", "true");
  });
  root.append(settings(link, root), readout(link), messages(link), ...panels(link), notes(link));
  attachHelp(root);
  root.addEventListener("keydown", (event) => {
    const typing = (event.target as Element).matches("[type=text]");
    if (typing || !(event.ctrlKey || event.metaKey) || event.key.toLowerCase() !== "z") return;
    event.preventDefault();
    link.send({ type: event.shiftKey ? "redo" : "undo" });
  });
  el.append(root);

  const resized = new ResizeObserver(() => link.refresh());
  resized.observe(root);
  // The canvas cannot follow CSS by itself when the host's theme changes.
  const themed = new MutationObserver(() => link.refresh());
  themed.observe(document.body, { attributes: true });
  link.refresh();
  return () => {
    lifetime.abort();
    resized.disconnect();
    themed.disconnect();
    root.remove();
  };
}

export default { render };
