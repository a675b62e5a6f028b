// For several inputs: which one the slice runs along, where it lies, and the pair on the map.

import { h, parseNumber, TextBox } from "../dom";
import type { Link } from "../link";
import { shortened } from "../plot/names";
import type { Input, Slice } from "../protocol";
import { field } from "./menu";
import { onDrag } from "./slider";

export function changeSlice(link: Link, change: Partial<Slice>, dragging = false): void {
  link.set({ _slice: { ...link.slice, ...change }, _dragging: dragging });
}

function picker(
  link: Link,
  label: string,
  names: string[],
  read: (slice: Slice) => number,
  write: (index: number, slice: Slice) => Partial<Slice>,
): HTMLElement {
  const options = shortened(names).map((name, index) =>
    h("option", { value: names[index] ?? "" }, name),
  );
  const select = h("select", { "aria-label": label }, ...options);
  select.addEventListener("change", () => {
    changeSlice(link, write(select.selectedIndex, link.slice));
  });
  link.onRefresh(() => {
    const index = read(link.slice);
    if (select.selectedIndex !== index) select.selectedIndex = index;
  });
  return select;
}

function valueSlider(link: Link, input: Input, index: number): HTMLElement {
  const [min, max] = input.range;
  const label = `Slice at ${input.name}`;
  const bounds = { min: `${min}`, max: `${max}`, step: input.whole ? "1" : "any" };
  const range = h("input", { type: "range", "aria-label": label, ...bounds });
  const move = (value: number, dragging = false): void => {
    const at = link.slice.at?.map((old, other) => (other === index ? value : old));
    changeSlice(link, { at: at ?? null }, dragging);
  };
  const box = new TextBox(`${label} value`, (text) => {
    if (Number.isNaN(parseNumber(text))) return "Type a number.";
    move(parseNumber(text));
    return undefined;
  });
  const decimals = Math.min(Math.max(3 - Math.floor(Math.log10(max - min)), 0), 100);
  const isHeld = onDrag(link, range, "_slice", (held) => {
    move(Number(range.valueAsNumber.toFixed(decimals)), held);
  });
  const name = h("span", { class: "tgp-label" }, `at ${input.name}`);
  const element = h("div", { class: "tgp-slider" }, name, box.element, range);
  link.onRefresh(() => {
    const { along, pair, at } = link.slice;
    // An input that both the slice and the map run along is held nowhere.
    element.hidden = index === along && pair.includes(index);
    const value = at?.[index] ?? input.typical;
    box.show(String(Number(value.toPrecision(10))));
    if (!isHeld()) range.value = String(value);
  });
  return element;
}

export function slices(link: Link): HTMLElement {
  const { inputs } = link.get("_options");
  const names = inputs.map(({ name }) => name);
  const side = (label: string, own: 0 | 1): HTMLElement =>
    picker(
      link,
      label,
      names,
      ({ pair }) => pair[own],
      (index, { pair }) => {
        const other = pair[1 - own] === index ? pair[own] : (pair[1 - own] ?? 0);
        return { pair: own ? [other, index] : [index, other] };
      },
    );
  const along = picker(
    link,
    "Slice along",
    names,
    (slice) => slice.along,
    (index) => ({ along: index }),
  );
  const others = picker(
    link,
    "Other inputs",
    ["averaged", "at chosen values"],
    ({ at }) => Number(at !== null),
    (index) => ({ at: index ? inputs.map(({ typical }) => typical) : null }),
  );
  const sliders = inputs.map((input, index) => valueSlider(link, input, index));
  const values = h("div", { class: "tgp-sliders", hidden: "" }, ...sliders);
  link.onRefresh(() => {
    values.hidden = link.slice.at === null;
  });
  const row = h(
    "div",
    { class: "tgp-row" },
    field("Slice along", "The input that the two upper panels run along.", along),
    field(
      "Other inputs",
      "Those that a panel does not show are averaged over the data, or held.",
      others,
    ),
    field(
      "Map",
      "The map’s two inputs.",
      side("Map across", 0),
      h("span", {}, "×"),
      side("Map up", 1),
    ),
  );
  return h("div", { class: "tgp-settings" }, row, values);
}
