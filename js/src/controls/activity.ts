// The busy indicator, with progress on long fits.

import { h, setText } from "../dom";
import type { Link } from "../link";

const PATIENCE_MS = 2000;

export function activity(link: Link, root: HTMLElement): HTMLElement {
  const text = h("span");
  const bar = h("progress", { max: "1", "aria-label": "Progress" });
  let timer = 0;
  link.onRefresh(() => {
    const status = link.get("_status");
    const waited = link.askedAt === null ? null : performance.now() - link.askedAt;
    const busy = !status || !!status.task || waited !== null;
    root.dataset.state = busy ? "busy" : status.error ? "error" : "idle";
    root.setAttribute("aria-busy", String(busy));
    root.dataset.steady = String(link.get("_dragging") || link.get("_moving") !== null);
    const unanswered = !status?.task && waited !== null && waited > PATIENCE_MS;
    const task = unanswered ? "Waiting for the notebook’s kernel" : status?.task || "Updating";
    setText(text, busy ? `${task}…` : "");
    if (typeof status?.progress === "number") bar.value = status.progress;
    else bar.removeAttribute("value");
    clearTimeout(timer);
    if (waited !== null && waited <= PATIENCE_MS) {
      timer = window.setTimeout(() => link.refresh(), PATIENCE_MS);
    }
  });
  return h("div", { class: "tgp-activity" }, text, bar);
}
