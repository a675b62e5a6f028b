// A hyperparameter: a logarithmic slider, a typed value, and an auto switch.

import { h, parseNumber, setText, TextBox } from "../dom";
import type { Link } from "../link";
import type { PinName, PinsName, SliderSpec, State } from "../protocol";

const isShared = (trait: PinName | PinsName): trait is PinsName => trait.endsWith("_params");

function compact(value: number): string {
  const size = Math.abs(value);
  return size && (size < 1e-3 || size >= 1e6) ? value.toExponential() : String(value);
}

const rounded = (value: number): number => Number(value.toPrecision(3));

export class Slider {
  readonly element: HTMLElement;
  private readonly range: HTMLInputElement;
  private readonly auto: HTMLInputElement;
  private readonly box: TextBox;
  private readonly unit = h("span", { class: "tgp-unit" });
  private spec: SliderSpec | undefined;
  private held = false;

  constructor(
    private readonly link: Link,
    private readonly name: string,
    private readonly trait: PinName | PinsName,
    label: string,
  ) {
    this.range = h("input", { type: "range", step: "any", "aria-label": label });
    this.auto = h("input", { type: "checkbox", role: "switch", "aria-label": `${label} auto` });
    this.box = new TextBox(`${label} value`, (text) => this.type(text));
    const autoHelp = "On: the value is estimated from the data. Off: it stays where you put it.";
    this.element = h(
      "div",
      { class: "tgp-slider" },
      h("span", { class: "tgp-label" }, h("span", { class: "tgp-term" }, label), this.unit),
      this.box.element,
      h("label", { class: "tgp-auto", "data-help": autoHelp }, this.auto, "auto"),
      this.range,
    );
    this.auto.addEventListener("change", () => {
      this.pin(this.auto.checked || !this.spec ? null : this.spec.value);
    });
    this.listenForDrags();
  }

  private listenForDrags(): void {
    const { range, link } = this;
    const hold = (): void => {
      this.held = true;
    };
    const release = (): void => {
      if (this.held) link.set({ _dragging: false });
      this.held = false;
    };
    range.addEventListener("pointerdown", hold);
    range.addEventListener("keydown", hold);
    range.addEventListener("input", () => {
      const position = range.valueAsNumber;
      this.pin(rounded(this.spec?.log ? 10 ** position : position), { _dragging: this.held });
    });
    for (const name of ["keyup", "blur"]) range.addEventListener(name, release);
    for (const name of ["pointerup", "pointercancel"]) {
      window.addEventListener(name, release, { signal: link.signal });
    }
  }

  private get pinned(): number | null {
    const { link, trait } = this;
    return isShared(trait) ? (link.get(trait)[this.name] ?? null) : link.get(trait);
  }

  private pin(value: number | null, also: Partial<State> = {}): void {
    const { link, trait } = this;
    if (!isShared(trait)) {
      link.set({ ...also, [trait]: value });
      return;
    }
    const { [this.name]: _, ...others } = link.get(trait);
    link.set({ ...also, [trait]: value === null ? others : { ...others, [this.name]: value } });
  }

  private type(text: string): string | undefined {
    const value = parseNumber(text);
    const positive = this.spec?.log ?? true;
    if (text && (Number.isNaN(value) || (positive && value <= 0))) {
      return `Type a ${positive ? "positive " : ""}number, such as 1.5 or 2e-3.`;
    }
    this.pin(text ? value : null);
    return undefined;
  }

  /** Without a spec the slider does not apply, and `reason` says why. */
  update(spec: SliderSpec | undefined, reason = ""): void {
    const pinned = this.pinned;
    this.spec = spec;
    this.element.dataset.help = spec?.help ?? reason;
    this.element.classList.toggle("tgp-is-auto", pinned === null);
    this.range.disabled = !spec;
    // A pin that made the fit fail must stay within reach.
    this.auto.disabled = this.box.element.disabled = !spec && pinned === null;
    this.auto.checked = pinned === null;
    setText(this.unit, spec ? spec.unit : reason);
    const value = pinned ?? spec?.value;
    const digits = pinned === null ? 3 : 6;
    const text = value === undefined ? "" : compact(Number(value.toPrecision(digits)));
    this.box.show(text);
    if (!spec || value === undefined) return;
    this.range.setAttribute("aria-valuetext", `${text} ${spec.unit}`.trim());
    if (this.held) return;
    const position = spec.log ? Math.log10 : (v: number): number => v;
    this.range.min = String(position(spec.range[0]));
    this.range.max = String(position(spec.range[1]));
    this.range.value = String(position(value));
  }
}

/** Keeps a slider in `parent` for each of the frame's specs that `belongs`. */
export function followSliders(
  link: Link,
  parent: HTMLElement,
  belongs: (spec: SliderSpec) => boolean,
): void {
  const sliders = new Map<string, Slider>();
  link.onRefresh(() => {
    const specs = link.get("_frame")?.sliders.filter(belongs) ?? [];
    for (const spec of specs) {
      const slider = sliders.get(spec.name) ?? new Slider(link, spec.name, spec.trait, spec.label);
      if (!sliders.has(spec.name)) parent.append(slider.element);
      sliders.set(spec.name, slider);
      slider.update(spec);
    }
    for (const [name, slider] of sliders) {
      slider.element.hidden = !specs.some((spec) => spec.name === name);
    }
    parent.hidden = !parent.querySelector(".tgp-slider:not([hidden])");
  });
}
