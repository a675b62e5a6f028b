// The next step, with its reason and its button together. The other side is messages/steps.py.

import { button, h, setAttribute, setText, showText } from "../dom";
import type { Link } from "../link";
import type { Step } from "../protocol";
import { REPORT } from "./exports";
import { isRunning, jobStatus } from "./progress";
import { turnAveragingOn } from "./switches";

const HELP: Record<string, string> = {
  repair:
    "Try rougher and more flexible corrections, and take the one that the training rows support " +
    "best. It cannot mend a wrong likelihood, or a noise that varies.",
  improve: "Open the Improve tab, which tries thousands of small changes to the model.",
  emulator: "Open the Emulator tab, which names the runs to make next.",
  adopt: "Make this the model. Undo takes it back, and the Improve tab has other changes.",
  report: REPORT,
  shortfall: "Let the data choose every slider again.",
};

/** The best edit takes the place of the search for it; where none helps, the step goes. */
function withBestEdit(link: Link, step: Step): Step[] {
  const found = link.get("_options").advice_is_stale ? null : link.get("_edits");
  if (step.code !== "improve" || !found) return [step];
  const action = { type: "adopt", serial: found.serial, edit: 0 } as const;
  return found.advice
    ? [{ ...step, code: "adopt", reason: found.advice, label: "Apply", action }]
    : [];
}

/** Most urgent first, without those that were just taken. */
export function openSteps(link: Link): Step[] {
  const { taken } = link.get("_options");
  return (link.frame?.steps ?? [])
    .filter((step) => !taken.some(({ code }) => code === step.code))
    .flatMap((step) => withBestEdit(link, step));
}

function take(link: Link, step: Step, source: HTMLElement): void {
  const root = source.closest(".tgp-explorer");
  // A button among the notes is far from where its outcome is told.
  if (!source.closest(".tgp-offers")) root?.querySelector<HTMLElement>(".tgp-offers")?.focus();
  if (step.action) link.send(step.action);
  else if (step.code === "average") turnAveragingOn(link);
  else if (step.code === "report") root?.querySelector<HTMLElement>(".tgp-write-report")?.click();
  else if (step.code === "improve" || step.code === "emulator") {
    link.set({ _tab: step.code });
    const tabs = root?.querySelector("[role=tabpanel]");
    requestAnimationFrame(() => tabs?.scrollIntoView({ block: "nearest" }));
  }
}

/** A button that stands for whichever step it was last shown, so that it keeps the focus. */
export class StepButton {
  readonly element = button("", "", () => {
    const isReady = this.element.ariaDisabled !== "true";
    if (this.step && isReady) take(this.link, this.step, this.element);
  });
  private step: Step | undefined;

  constructor(private readonly link: Link) {}

  show(step: Step | undefined): void {
    const { link, element } = this;
    this.step = step;
    const isRepair = step?.code === "repair";
    showText(element, isRepair && isRunning(link, "repair") ? "" : (step?.label ?? ""));
    const ofAverage = step?.code === "average" && link.get("_options").help.hyperparameters;
    setAttribute(element, "data-help", ofAverage || HELP[step?.code ?? ""] || step?.note || "");
    // Otherwise the second click of two would take the step that follows.
    const isWaiting = link.askedAt !== null || link.isDragging;
    setAttribute(element, "aria-disabled", isWaiting || (isRepair && !link.frame?.offers_repair));
  }
}

/** What was done at a click, and the way back. */
function done(link: Link): HTMLElement {
  const taken = h("span", { class: "tgp-advice" });
  const repaired = h("span", { class: "tgp-repaired", hidden: "" });
  let shown = "";
  link.onRefresh(() => {
    const options = link.get("_options");
    showText(repaired, options.repaired);
    if (shown === JSON.stringify(options.taken)) return;
    shown = JSON.stringify(options.taken);
    taken.replaceChildren(
      ...options.taken.flatMap(({ code, sentence }) => [
        h("span", { class: "tgp-taken" }, sentence),
        button("Take back", `${sentence} Go back to how it was.`, () =>
          link.send({ type: "take_back", code }),
        ),
      ]),
    );
  });
  const status = jobStatus(link, "repair", "Trying other kernels");
  return h("span", { class: "tgp-done" }, status, repaired, taken);
}

/** `warning` takes the place of the reason where that is what it says. */
export function nextStep(link: Link, warning: HTMLElement): HTMLElement {
  const reason = h("span", { class: "tgp-reason" });
  const go = new StepButton(link);
  const element = h(
    "p",
    { class: "tgp-offers", tabindex: "-1" },
    warning,
    reason,
    go.element,
    done(link),
  );
  link.onRefresh(() => {
    const [step] = openSteps(link);
    setAttribute(element, "data-step", step?.code ?? "");
    setText(reason, link.frame?.warning ? "" : (step?.reason ?? ""));
    go.show(step);
  });
  link.tell({ type: "advise" });
  return element;
}
