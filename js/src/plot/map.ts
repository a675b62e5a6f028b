// A map's cells on a canvas, and the scale of their colours.

import { scaleLinear } from "d3-scale";
import { h } from "../dom";
import { at, type Layer, type Range } from "../protocol";
import { plain } from "./format";
import type { Scales } from "./marks";

// The same in every theme, and in panels/styles.py.
const DIVERGING = ["#053f73", "#4a9fd4", "#ffffff", "#ee9245", "#8a2c00"];
const BLANK = "#dfe2e6";
const HATCH_PX = 6;
export const [UNCERTAIN, NO_DATA] = [1, 2];

function hatching(context: CanvasRenderingContext2D): CanvasPattern | string {
  const tile = h("canvas", { width: `${HATCH_PX}`, height: `${HATCH_PX}` });
  const pen = tile.getContext("2d");
  if (!pen) return BLANK;
  pen.strokeStyle = "#5d667270";
  pen.stroke(new Path2D(`M0,${HATCH_PX}L${HATCH_PX},0`));
  return context.createPattern(tile, "repeat") ?? BLANK;
}

export function paintMap(context: CanvasRenderingContext2D, layer: Layer, scales: Scales): void {
  const [low, high] = layer.colour_range;
  const stops = DIVERGING.map((_, index) => low + ((high - low) * index) / (DIVERGING.length - 1));
  const colour = scaleLinear<string>(stops, DIVERGING).clamp(true);
  // Whole pixels, or seams would show between the cells.
  const snap = (pixel: number): number => Math.round(pixel * devicePixelRatio) / devicePixelRatio;
  const [x, y] = [layer.x.map((v) => snap(scales.x(v))), layer.y.map((v) => snap(scales.y(v)))];
  const box = (i: number, j: number, wide = 1, tall = 1): [number, number, number, number] => [
    at(x, i),
    at(y, j),
    at(x, i + wide) - at(x, i),
    at(y, j + tall) - at(y, j),
  ];
  const [columns, uncertain] = [x.length - 1, new Path2D()];
  context.fillStyle = BLANK;
  context.fillRect(...box(0, 0, columns, y.length - 1));
  for (const [cell, state] of layer.states.entries()) {
    if (state === NO_DATA) continue;
    const place = box(cell % columns, Math.floor(cell / columns));
    context.fillStyle = colour(at(layer.values, cell));
    context.fillRect(...place);
    if (state === UNCERTAIN) uncertain.rect(...place);
  }
  context.fillStyle = hatching(context);
  context.fill(uncertain);
}

/** The cell that holds a position, if any does. */
export function cellAt(layer: Layer, position: Range): number | undefined {
  const [column = -1, row = -1] = [layer.x, layer.y].map((edges, axis) => {
    const share =
      (at(position, axis) - at(edges, 0)) / (at(edges, edges.length - 1) - at(edges, 0));
    return share >= 0 && share < 1 ? Math.floor(share * (edges.length - 1)) : -1;
  });
  return column < 0 || row < 0 ? undefined : row * (layer.x.length - 1) + column;
}

export function mapLegend(layer: Layer): HTMLElement[] {
  const [low = "", high = ""] = layer.colour_range.map((end) => plain(Number(end.toPrecision(2))));
  const swatch = (kind: string, background: string): HTMLElement => {
    const element = h("i", { class: `tgp-swatch tgp-swatch-${kind}` });
    element.style.background = background;
    return element;
  };
  const ramp = swatch("ramp", `linear-gradient(to right, ${DIVERGING})`);
  const stripes = "repeating-linear-gradient(135deg, #fff 0 3px, #9aa1aa 3px 4px)";
  return [
    h("span", {}, `${layer.label}: ${low}`, ramp, high),
    h("span", {}, swatch("cell", stripes), "uncertain"),
    h("span", {}, swatch("cell", BLANK), "no data"),
  ];
}
