// The lower part of the explorer. Python works out only the open tab: see background/tabs.py.

import { compare } from "./compare";
import { whereNext } from "./controls/where_next";
import { button, h, setText, showText } from "./dom";
import { improve, type Pointing } from "./improve";
import type { Link } from "./link";
import { derivedBox, parameterControls, parameterTable } from "./parameters";
import { details, showReadings } from "./report";

const TABS = [
  ["checks", "Checks", "The size and the shape of the held-out errors."],
  ["improve", "Improve", "The smallest changes to the model that the data ask for."],
  ["coverage", "Coverage", "Whether the bands hold as many held-out points as they should."],
  [
    "training",
    "Training fit",
    "Is there any discrepancy, which lengthscales fit, and is the noise even?",
  ],
  ["parameters", "Parameters", "What the model’s parameters are worth, if it may be wrong."],
  ["emulator", "Emulator", "How well the emulator predicts the simulator, and what to run next."],
  ["compare", "Compare", "Rank the models, transforms and kernels."],
] as const;

function tabList(link: Link): HTMLElement {
  const buttons = TABS.map(([name, label, help]) => {
    const element = button(label, help, () => link.set({ _tab: name }));
    element.setAttribute("role", "tab");
    link.onRefresh(() => {
      const isOpen = link.get("_tab") === name;
      if (name === "parameters") element.hidden = !isOpen && !link.frame?.has_parameters;
      if (name === "emulator") element.hidden = !isOpen && !link.frame?.has_emulator;
      if (name === "improve") element.hidden = link.get("_options").is_component;
      if (element.ariaSelected === String(isOpen)) return;
      element.ariaSelected = String(isOpen);
      element.tabIndex = isOpen ? 0 : -1;
    });
    return element;
  });
  const list = h("div", { class: "tgp-tabs", role: "tablist" }, ...buttons);
  list.addEventListener("keydown", (event) => {
    const step = { ArrowLeft: -1, ArrowRight: 1 }[event.key];
    if (!step) return;
    const shown = buttons.filter(({ hidden }) => !hidden);
    const next = shown.at((shown.indexOf(event.target as HTMLButtonElement) + step) % shown.length);
    next?.focus();
    next?.click();
  });
  return list;
}

function actions(link: Link): HTMLElement[] {
  const absorb = button(
    "Train on held-out",
    "Move the held-out points into the training rows. Those placed by hand stay out. Undo takes " +
      "it back.",
    () => link.send({ type: "absorb" }),
  );
  const pin = button(
    "Pin result",
    "Keep this result as a faint overlay, to compare others with.",
    () => link.send({ type: "overlay", wanted: !link.get("_options").overlay }),
  );
  const pinned = h("span", { class: "tgp-label tgp-pinned" });
  link.onRefresh(() => {
    const { overlay } = link.get("_options");
    absorb.setAttribute("aria-disabled", String(!link.get("_added")?.measured));
    setText(pin, overlay ? "Unpin" : "Pin result");
    setText(pinned, overlay && `Pinned: ${overlay}`);
  });
  return [pinned, pin, absorb];
}

/** `plots` holds whichever panels the frame has for a tab. */
export function tabs(link: Link, plots: HTMLElement, pointing: Pointing): HTMLElement[] {
  const [numbers, sentence] = [h("span"), h("span")];
  const finding = h("p", { class: "tgp-finding", hidden: "" }, numbers, sentence);
  const drawn = h("div", { class: "tgp-tab" }, finding, plots);
  const ofChecks = details(link);
  drawn.append(ofChecks, parameterControls(link), parameterTable(link), derivedBox(link));
  const [table, edits] = [compare(link), improve(link, pointing)];
  link.onRefresh(() => {
    const [open, tab] = [link.get("_tab"), link.frame?.tab];
    table.hidden = open !== "compare";
    edits.hidden = open !== "improve";
    drawn.hidden = !table.hidden || !edits.hidden;
    drawn.classList.toggle("tgp-stale", !!tab && tab.name !== open);
    ofChecks.hidden = tab?.name !== "checks";
    finding.hidden = !tab?.says;
    showReadings(numbers, tab?.readings ?? []);
    showText(sentence, tab?.says ?? "");
  });
  const [nextButton, nextRow] = whereNext(link);
  return [
    h("div", { class: "tgp-row tgp-tab-bar" }, tabList(link), ...actions(link), nextButton),
    nextRow,
    h("div", { role: "tabpanel" }, drawn, table, edits),
  ];
}
