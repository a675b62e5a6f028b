// The slider of an exported page. It blends under the hand, and comes to rest on an exact frame.

import type { Track } from "../ahead/track";
import { button, h, setText } from "../dom";
import type { Frame } from "../protocol";
import { compact, rounded } from "../readings";

const STEPS: Record<string, number> = { ArrowLeft: -1, ArrowDown: -1, ArrowRight: 1, ArrowUp: 1 };

/** `show` gets nothing for the result that was exported. */
export function offlineSlider(track: Track, show: (frame?: Frame) => void): HTMLElement {
  const { slider, frames } = track;
  const values = frames.map(([value]) => value);
  const [min = "", max = ""] = [Math.min(...values), Math.max(...values)].map((end) =>
    String(track.position(end)),
  );
  const range = h("input", { type: "range", step: "any", min, max, "aria-label": "Lengthscale" });
  const text = h("output", { "aria-live": "off" });
  const reset = button("As exported", "Go back to the result that the page opened with.", () =>
    put(slider.value),
  );
  let [present, isHeld] = [slider.value, false];

  function put(value: number, frame?: Frame): void {
    present = value;
    const shown = compact(Number(value.toPrecision(frame ? 6 : 3)));
    setText(text, shown);
    range.setAttribute("aria-valuetext", `${shown} ${slider.unit}`.trim());
    if (!isHeld) range.value = String(track.position(value));
    reset.setAttribute("aria-disabled", String(!frame));
    show(frame);
  }

  function follow(): void {
    const value = rounded(slider.log ? 10 ** range.valueAsNumber : range.valueAsNumber);
    const [blend, nearest] = [isHeld && track.blend(value), track.around(value)?.[0]];
    if (blend) put(value, blend);
    else if (nearest) put(...nearest);
  }

  range.addEventListener("input", follow);
  range.addEventListener("pointerdown", () => {
    isHeld = true;
  });
  for (const name of ["pointerup", "pointercancel"]) {
    window.addEventListener(name, () => {
      if (!isHeld) return;
      isHeld = false;
      if (present !== slider.value) follow();
    });
  }
  range.addEventListener("keydown", (event) => {
    const step = STEPS[event.key];
    if (!step) return;
    event.preventDefault();
    const beyond = frames.filter(([value]) => (value - present) * step > 0);
    const next = beyond.at(step > 0 ? 0 : -1);
    if (next) put(...next);
  });
  put(slider.value);
  const unit = h("span", { class: "tgp-unit" }, slider.unit);
  const label = h(
    "span",
    { class: "tgp-label" },
    h("span", { class: "tgp-term" }, slider.label),
    unit,
  );
  return h("div", { class: "tgp-slider", "data-help": slider.help }, label, text, reset, range);
}
