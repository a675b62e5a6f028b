// A hyperparameter: a logarithmic slider, a typed value, and an auto switch.

import { h, parseNumber, setText, TextBox } from "../dom";
import type { Link } from "../link";
import type { Pin, PinName, SliderSpec, State } from "../protocol";

function compact(value: number): string {
  const size = Math.abs(value);
  return size && (size < 1e-3 || size >= 1e6) ? value.toExponential() : String(value);
}

const rounded = (value: number): number => Number(value.toPrecision(3));

/** Tells Python when a drag ends; Escape puts the trait back. Returns whether it is being held. */
export function onDrag(
  link: Link,
  range: HTMLInputElement,
  trait: keyof State,
  move: (held: boolean) => void,
): () => boolean {
  let [held, isCancelled] = [false, false];
  let before: unknown;
  const hold = (): void => {
    if (!held) before = link.get(trait);
    held = true;
  };
  const release = (event: Event): void => {
    // The Escape that cancelled a drag comes up while the pointer is still down.
    if (isCancelled && event.type === "keyup") return;
    if (held) link.set({ _dragging: false });
    held = isCancelled = false;
  };
  range.addEventListener("pointerdown", hold);
  range.addEventListener("keydown", ({ key }) => {
    if (key !== "Escape") return hold();
    isCancelled = held;
    if (held) link.set({ [trait]: before, _dragging: false });
  });
  range.addEventListener("input", () => isCancelled || move(held));
  for (const name of ["keyup", "blur"]) range.addEventListener(name, release);
  for (const name of ["pointerup", "pointercancel"]) {
    window.addEventListener(name, release, { signal: link.signal });
  }
  return () => held;
}

export class Slider {
  readonly element: HTMLElement;
  private readonly range: HTMLInputElement;
  private readonly auto: HTMLInputElement;
  private readonly box: TextBox;
  private readonly unit = h("span", { class: "tgp-unit" });
  private spec: SliderSpec | undefined;
  private readonly isHeld: () => boolean;

  constructor(
    private readonly link: Link,
    private readonly trait: PinName,
    private readonly key: string | null,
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
    this.isHeld = onDrag(link, this.range, trait, (held) => {
      const position = this.range.valueAsNumber;
      this.pin(rounded(this.spec?.log ? 10 ** position : position), { _dragging: held });
    });
  }

  private get pinned(): number | null {
    const pin = this.link.get(this.trait);
    if (typeof pin === "number") return pin;
    if (!pin || typeof pin === "string" || this.key === null) return null;
    const name = [this.key, this.group].find((each) => Object.hasOwn(pin, each));
    return name === undefined ? null : (pin[name] ?? null);
  }

  /** The name of a kernel's parameter for all the inputs at once. */
  private get group(): string {
    return (this.trait === "kernel_params" ? this.key?.split("[")[0] : this.key) ?? "";
  }

  private pin(value: number | null, also: Partial<State> = {}): void {
    const { link, trait, key } = this;
    const old = link.get(trait);
    let pin: Pin = value;
    if (key !== null) {
      const { [key]: _, ...others } = old && typeof old === "object" ? old : {};
      if (value === null) delete others[this.group];
      pin = value === null ? others : { ...others, [key]: value };
    } else if (trait === "lengthscale" && link.get("_options").inputs.length) {
      pin ??= "shared";
    }
    link.set({ ...also, [trait]: pin });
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
    if (this.isHeld()) return;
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
      const slider = sliders.get(spec.name) ?? new Slider(link, spec.trait, spec.key, spec.label);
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
