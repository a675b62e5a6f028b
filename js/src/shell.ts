// What every view has: a root that keeps the host's shortcuts out, help, and a way to end.

import { h } from "./dom";
import { attachHelp } from "./help";

export function rootElement(label: string): HTMLElement {
  const root = h("div", {
    class: "tgp-explorer mathjax_ignore tex2jax_ignore",
    role: "group",
    "aria-label": label,
  });
  // Otherwise JupyterLab takes the keys for notebook commands. It looks at the focused element.
  root.addEventListener("focusin", (event) => {
    (event.target as Element).setAttribute("data-lm-suppress-shortcuts", "true");
  });
  return root;
}

/** Shows the root, and repaints on a new size or theme. Returns what takes it down again. */
export function mount(
  host: HTMLElement,
  root: HTMLElement,
  repaint: () => void,
  onEnd: () => void,
): () => void {
  attachHelp(root);
  host.append(root);
  const resized = new ResizeObserver(repaint);
  resized.observe(root);
  // The canvas cannot follow CSS by itself when the host's theme changes.
  const themed = new MutationObserver(repaint);
  themed.observe(document.body, { attributes: true });
  repaint();
  return () => {
    onEnd();
    resized.disconnect();
    themed.disconnect();
    root.remove();
  };
}
