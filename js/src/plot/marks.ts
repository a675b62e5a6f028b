// Each kind of layer as one SVG path. Colours and strokes are in styles/marks.css.

import { range } from "d3-array";
import type { ScaleContinuousNumeric } from "d3-scale";
import { area, line } from "d3-shape";
import { at, type Layer } from "../protocol";

export interface Scales {
  x: ScaleContinuousNumeric<number, number>;
  y: ScaleContinuousNumeric<number, number>;
}

// Shape tells the roles apart without colour. Each is relative to the point's centre.
const SYMBOLS: Record<string, string> = {
  training: "m-2,0a2,2 0 1,0 4,0a2,2 0 1,0 -4,0",
  absorbed: "m-3.5,0a3.5,3.5 0 1,0 7,0a3.5,3.5 0 1,0 -7,0",
  "held-out": "m0,-4l4,4l-4,4l-4,-4z",
  simulated: "m-3,-3h6v6h-6z",
  hand: "m0,-6l5.5,9.5h-11z",
  outlier: "m-6.5,0a6.5,6.5 0 1,0 13,0a6.5,6.5 0 1,0 -13,0",
  estimate: "m-3,0a3,3 0 1,0 6,0a3,3 0 1,0 -6,0",
  pooled: "m-3.5,0a3.5,3.5 0 1,0 7,0a3.5,3.5 0 1,0 -7,0",
  alone: "m-3,-3l6,6m0,-6l-6,6",
  next: "m0,-7l7,7l-7,7l-7,-7z",
  run: "m-3,0a3,3 0 1,0 6,0a3,3 0 1,0 -6,0",
  honest: "m-2.5,0a2.5,2.5 0 1,0 5,0a2.5,2.5 0 1,0 -5,0",
  naive: "m-3,-3l6,6m0,-6l-6,6",
  edit: "m-3,0a3,3 0 1,0 6,0a3,3 0 1,0 -6,0",
  range: "m0,0",
  target: "m-6,0h12m-6,-6v12",
};

// From a censored point, towards the truth: up for 1, down for -1. It encloses nothing to fill.
export const arrow = (side: number): string =>
  `v${-12 * side}m-3.5,${3.5 * side}l3.5,${-3.5 * side}m0,0l3.5,${3.5 * side}`;

export const classOf = ({ kind, role, hue }: Layer): string =>
  `tgp-${kind} tgp-role-${role}${hue ? ` tgp-hue tgp-hue-${hue}` : ""}`;

export const symbolOf = (role: string): string => SYMBOLS[role] ?? SYMBOLS.training ?? "";

// Browsers drop a path whose coordinates are astronomically far outside the view.
const bounded = (pixel: number): number =>
  Math.round(Math.max(-1e5, Math.min(1e5, pixel)) * 100) / 100;

export function pathOf(layer: Layer, scales: Scales): string {
  const x = (index: number, values = layer.x): number => bounded(scales.x(at(values, index)));
  const y = (index: number, values = layer.y): number => bounded(scales.y(at(values, index)));
  const [[left = 0, right = 0], [bottom = 0, top = 0]] = [scales.x.range(), scales.y.range()];
  const each = (values: Float64Array, piece: (index: number) => string): string =>
    range(values.length).map(piece).join("");
  switch (layer.kind) {
    case "line":
      return (
        line<number>(
          (i) => x(i),
          (i) => y(i),
        ).defined((i) => Number.isFinite(y(i)))(range(layer.x.length)) ?? ""
      );
    case "band":
      return (
        area<number>(
          (i) => x(i),
          (i) => y(i, layer.low),
          (i) => y(i, layer.high),
        ).defined((i) => Number.isFinite(y(i, layer.low) + y(i, layer.high)))(
          range(layer.x.length),
        ) ?? ""
      );
    case "bars":
      return each(layer.y, (i) => `M${x(i)},${bottom}V${y(i)}H${x(i + 1)}V${bottom}z`);
    case "ranks":
      return each(layer.x, (i) => {
        const [low, high] = [-0.35, 0.35].map((side) => scales.y(at(layer.y, i) + side));
        return `M${left},${low}H${x(i)}V${high}H${left}z`;
      });
    case "map":
      return "";
    case "spans":
      return each(
        layer.low,
        (i) => `M${x(i, layer.low)},${top}H${x(i, layer.high)}V${bottom}H${x(i, layer.low)}z`,
      );
    case "rug":
      return each(layer.x, (i) => `M${x(i)},${bottom}v-7`);
    case "rule":
      return each(layer.x, (i) => {
        if (x(i) >= left && x(i) <= right) return `M${x(i)},${top}V${bottom}`;
        // Off the scale: an arrow towards it.
        const [edge, back] = x(i) < left ? [left + 2, 1] : [right - 2, -1];
        return `M${edge + 26 * back},${(top + bottom) / 2}H${edge}m${7 * back},-6l${-7 * back},6l${7 * back},6`;
      });
    case "points":
      return (
        each(layer.low, (i) => `M${x(i)},${y(i, layer.low)}V${y(i, layer.high)}`) +
        each(layer.left, (i) => `M${x(i, layer.left)},${y(i)}H${x(i, layer.right)}`) +
        each(layer.x, (i) => `M${x(i)},${y(i)}${symbolOf(layer.role)}`) +
        each(layer.states, (i) =>
          at(layer.states, i) ? `M${x(i)},${y(i)}${arrow(at(layer.states, i))}` : "",
        )
      );
  }
}
