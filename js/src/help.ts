// One bubble for the whole view, showing the data-help of what is hovered or has keyboard focus.

import { h } from "./dom";

const DELAY_MS = 350;

export function attachHelp(root: HTMLElement): void {
  const bubble = h("div", { class: "tgp-help", role: "tooltip", hidden: "" });
  root.append(bubble);
  let timer = 0;

  const hide = (): void => {
    clearTimeout(timer);
    bubble.hidden = true;
  };

  const show = (source: HTMLElement | null): void => {
    hide();
    if (!source?.dataset.help) return;
    timer = window.setTimeout(() => {
      bubble.textContent = source.dataset.help ?? "";
      bubble.hidden = false;
      const [frame, box] = [root.getBoundingClientRect(), source.getBoundingClientRect()];
      const left = Math.min(box.left - frame.left, frame.width - bubble.offsetWidth - 8);
      bubble.style.left = `${Math.max(left, 0)}px`;
      bubble.style.top = `${box.bottom - frame.top + 4}px`;
    }, DELAY_MS);
  };

  const sourceOf = (event: Event): HTMLElement | null =>
    (event.target as Element).closest<HTMLElement>("[data-help]");

  root.addEventListener("pointerover", (event) => show(event.buttons ? null : sourceOf(event)));
  root.addEventListener("focusin", (event) => {
    const source = sourceOf(event);
    const target = event.target as Element;
    if (source?.dataset.help) target.setAttribute("aria-description", source.dataset.help);
    if (target.matches(":focus-visible:not([type=text])")) show(source);
  });
  for (const name of ["pointerleave", "pointerdown", "focusout", "keydown"]) {
    root.addEventListener(name, hide);
  }
}
