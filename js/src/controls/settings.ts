// The top of the explorer: menus, the three main sliders, and "More".

import { h } from "../dom";
import type { Link } from "../link";
import { activity } from "./activity";
import { menu } from "./menu";
import { more } from "./more";
import { Slider } from "./slider";

const MAIN_SLIDERS = [
  ["lengthscale", "Lengthscale", "none in this kernel"],
  ["amplitude", "Amplitude", ""],
  ["noise_sd", "Noise", "from the error bars"],
] as const;

export function settings(link: Link, root: HTMLElement): HTMLElement {
  const sliders = MAIN_SLIDERS.map(([name, label, reason]) => {
    const slider = new Slider(link, name, label);
    link.onRefresh(() => {
      const specs = link.get("_frame")?.sliders;
      slider.update(
        specs?.find((spec) => spec.name === name),
        specs ? reason : "",
      );
    });
    return slider.element;
  });
  const { toggle, drawer } = more(link);
  return h(
    "div",
    { class: "tgp-settings" },
    h(
      "div",
      { class: "tgp-row" },
      menu(link, "model", "Model"),
      menu(link, "transform", "Transform"),
      menu(link, "kernel", "Kernel"),
      activity(link, root),
      toggle,
    ),
    h("div", { class: "tgp-sliders" }, ...sliders),
    drawer,
  );
}
