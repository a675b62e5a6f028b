// The top of the explorer: menus, the three main sliders, and "More".

import { h } from "../dom";
import type { Link } from "../link";
import type { SliderSpec } from "../protocol";
import { activity } from "./activity";
import { menu } from "./menu";
import { more } from "./more";
import { followSliders, Slider } from "./slider";

const MAIN_SLIDERS = [
  ["lengthscale", "Lengthscale"],
  ["amplitude", "Amplitude"],
  ["noise_sd", "Noise"],
] as const;

const isLikelihoods = ({ trait }: SliderSpec): boolean =>
  trait === "likelihood_params" || trait === "inverse_temperature";

function mainSliders(link: Link): HTMLElement {
  const element = h("div", { class: "tgp-sliders tgp-main-sliders" });
  for (const [name, label] of MAIN_SLIDERS) {
    const slider = new Slider(link, name, name, label);
    element.append(slider.element);
    link.onRefresh(() => {
      const frame = link.get("_frame");
      const spec = frame?.sliders.find((found) => found.name === name);
      const reason = name === "noise_sd" ? frame?.noise_reason : "none in this kernel";
      slider.update(spec, frame ? reason : "");
      // The likelihood's own slider takes the place of a noise that it does not have.
      slider.element.hidden = name === "noise_sd" && !spec && !!frame?.sliders.some(isLikelihoods);
    });
  }
  followSliders(link, element, isLikelihoods);
  return element;
}

export function settings(link: Link, root: HTMLElement): HTMLElement {
  const { toggle, drawer } = more(link);
  return h(
    "div",
    { class: "tgp-settings" },
    h(
      "div",
      { class: "tgp-row" },
      menu(link, "model", "Model"),
      menu(link, "likelihood", "Likelihood"),
      menu(link, "transform", "Transform"),
      menu(link, "kernel", "Kernel"),
      activity(link, root),
      toggle,
    ),
    mainSliders(link),
    drawer,
  );
}
