// The controls that only several outputs have.

import { h } from "../dom";
import type { Link } from "../link";
import type { State } from "../protocol";
import { field } from "./menu";

const MATRIX = "your matrix";

export function couplingMenu(link: Link): HTMLElement {
  const options = ["estimate", "independent", MATRIX].map((value) => h("option", { value }, value));
  const select = h("select", { "aria-label": "Coupling" }, ...options);
  let matrix: State["coupling"] | undefined; // kept, for when it is chosen again
  select.addEventListener("change", () => {
    link.set({ coupling: select.value === MATRIX && matrix ? matrix : select.value });
  });
  link.onRefresh(() => {
    const coupling = link.get("coupling");
    if (typeof coupling !== "string") matrix = coupling;
    if (options[2]) options[2].hidden = options[2].disabled = !matrix;
    const value = typeof coupling === "string" ? coupling : MATRIX;
    if (select.value !== value) select.value = value;
  });
  return field("Coupling", link.get("_options").help.coupling, select);
}

export function focusMenu(link: Link): HTMLElement {
  const names = link.get("_options").outputs;
  const options = names.map((value) => h("option", { value }, value));
  const select = h("select", { "aria-label": "Output" }, ...options);
  select.addEventListener("change", () => link.set({ focus: select.value }));
  link.onRefresh(() => {
    if (select.value !== link.get("focus")) select.value = link.get("focus") ?? "";
  });
  const help =
    "The output in focus. The large panels, δ and u_δ are its own, as are the likelihood, the " +
    "transform, the amplitude and the noise. The log evidence and the checks are of them all.";
  return field("Output", help, select);
}
