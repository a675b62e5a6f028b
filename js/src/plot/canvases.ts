// What is too much for SVG: a map's cells, with the scale of their colours, and clouds of points.
// Each is painted only when it has changed.

import { range } from "d3-array";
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

/** Its values are log10 of a probability, and run from white to the low end's colour. */
const isChance = (layer: Layer): boolean => layer.role === "chance";

export function cellText(layer: Layer, cell: number): string {
  const [value, state] = [at(layer.values, cell), at(layer.states, cell)];
  if (isChance(layer)) {
    const floor = value <= layer.colour_range[0] ? "≤ " : "";
    return state === NO_DATA ? "ruled out" : floor + plain(Number((10 ** value).toPrecision(2)));
  }
  const text = plain(Number(value.toPrecision(3)));
  return state === NO_DATA ? "no data" : text + (state === UNCERTAIN ? ", uncertain" : "");
}

const channels = (hex: string): number[] =>
  [1, 3, 5].map((start) => Number.parseInt(hex.slice(start, start + 2), 16)).concat(255);
const pixelOf = (rgba: number[]): number =>
  at(new Uint32Array(Uint8ClampedArray.from(rgba).buffer), 0);
const BLANK_PIXEL = pixelOf(channels(BLANK));
const colourAt = scaleLinear<number[]>([...DIVERGING.keys()], DIVERGING.map(channels));
const SHADES = range(257).map((step) => pixelOf(colourAt((step * (DIVERGING.length - 1)) / 256)));

// Made once, since a drag paints the map on every animation frame.
let stripes: CanvasPattern | null = null;
let scratch: HTMLCanvasElement | undefined;

function hatching(): CanvasPattern | null {
  const tile = h("canvas", { width: `${HATCH_PX}`, height: `${HATCH_PX}` });
  const pen = tile.getContext("2d");
  if (!pen) return null;
  pen.strokeStyle = "#5d667270";
  pen.stroke(new Path2D(`M0,${HATCH_PX}L${HATCH_PX},0`));
  return pen.createPattern(tile, "repeat");
}

/** A pixel for each cell, which the browser scales up far quicker than it fills rectangles. */
function image(layer: Layer, colour: (cell: number) => number): HTMLCanvasElement {
  const [columns, rows] = [layer.x.length - 1, layer.y.length - 1];
  const pixels = new ImageData(columns, rows);
  const words = new Uint32Array(pixels.data.buffer);
  for (let cell = 0; cell < layer.states.length; cell++) {
    const row = rows - 1 - Math.floor(cell / columns);
    words[row * columns + (cell % columns)] = colour(cell);
  }
  scratch ??= h("canvas");
  [scratch.width, scratch.height] = [columns, rows];
  scratch.getContext("2d")?.putImageData(pixels, 0, 0);
  return scratch;
}

export function paintMap(context: CanvasRenderingContext2D, layer: Layer, scales: Scales): void {
  const [low, high] = layer.colour_range;
  const snap = (pixel: number): number => Math.round(pixel * devicePixelRatio) / devicePixelRatio;
  const ends = (name: "x" | "y"): number[] =>
    [0, layer[name].length - 1].map((index) => snap(scales[name](at(layer[name], index))));
  const [[left = 0, right = 0], [bottom = 0, top = 0]] = [ends("x"), ends("y")];
  const box = [left, top, right - left, bottom - top] as const;
  const shade = (cell: number): number => {
    const along = Math.min(Math.max((at(layer.values, cell) - low) / (high - low), 0), 1);
    const share = isChance(layer) ? (1 - along) / 2 : along;
    const found = layer.states[cell] !== NO_DATA && SHADES[Math.round(share * (SHADES.length - 1))];
    return found || BLANK_PIXEL;
  };
  context.save();
  context.imageSmoothingEnabled = false;
  // The hatching is cut to the uncertain cells, and the colours then go behind it.
  const mask = image(layer, (cell) => (layer.states[cell] === UNCERTAIN ? BLANK_PIXEL : 0));
  context.drawImage(mask, ...box);
  context.globalCompositeOperation = "source-in";
  stripes ??= hatching();
  context.fillStyle = stripes ?? BLANK;
  context.fillRect(...box);
  context.globalCompositeOperation = "destination-over";
  context.drawImage(image(layer, shade), ...box);
  context.restore();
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
  const ends = layer.colour_range.map((end) => (isChance(layer) ? 10 ** end : end));
  const [low = "", high = ""] = ends.map((end) => plain(Number(end.toPrecision(2))));
  const swatch = (kind: string, background: string): HTMLElement => {
    const element = h("i", { class: `tgp-swatch tgp-swatch-${kind}` });
    element.style.background = background;
    return element;
  };
  const colours = isChance(layer) ? DIVERGING.slice(0, 3).reverse() : DIVERGING;
  const ramp = swatch("ramp", `linear-gradient(to right, ${colours})`);
  const scale = h("span", {}, `${layer.label}: ${low}`, ramp, high);
  if (isChance(layer)) {
    const out = h("span", {}, swatch("cell", BLANK), "ruled out");
    return layer.states.includes(NO_DATA) ? [scale, out] : [scale];
  }
  const hatched = "repeating-linear-gradient(135deg, #fff 0 3px, #9aa1aa 3px 4px)";
  return [
    scale,
    h("span", {}, swatch("cell", hatched), "uncertain"),
    h("span", {}, swatch("cell", BLANK), "no data"),
  ];
}

/** Of a share of the way along the diverging scale. */
export const shadeOf = (share: number): string =>
  `rgb(${colourAt(share * (DIVERGING.length - 1)).slice(0, 3)})`;

const MAX_SVG_POINTS: Record<string, number> = {
  training: 1000,
  residual: 300,
  "held-out": 300,
  site: 2500,
};

function paintCloud(context: CanvasRenderingContext2D, layer: Layer, scales: Scales): void {
  const [[left = 0, right = 0], isMany] = [scales.x.range(), layer.x.length > 5000];
  const style = getComputedStyle(context.canvas);
  const [isHeld, isSpeck] = [layer.role === "held-out", layer.role === "site"];
  const radius = isHeld ? 2.4 : isSpeck ? 0.6 : isMany ? 0.9 : 1.1;
  // A speck lies on a map, whose colours do not follow the theme.
  const ofRole = isHeld ? "--tgp-green" : "--tgp-point";
  const colour = style.getPropertyValue(layer.hue ? `--tgp-hue-${layer.hue}` : ofRole);
  context.fillStyle = isSpeck ? "#333a44" : colour;
  context.globalAlpha = isHeld ? 0.8 : isSpeck ? 0.3 : isMany ? 0.4 : 0.6;
  for (let index = 0; index < layer.x.length; index++) {
    const [x, y] = [scales.x(at(layer.x, index)), scales.y(at(layer.y, index))];
    if (x < left || x > right) continue;
    if (isHeld) {
      context.beginPath();
      context.moveTo(x, y - radius);
      context.lineTo(x + radius, y);
      context.lineTo(x, y + radius);
      context.lineTo(x - radius, y);
      context.fill();
    } else {
      context.fillRect(x - radius, y - radius, 2 * radius, 2 * radius);
    }
    if (layer.left.length) {
      const start = scales.x(at(layer.left, index));
      context.fillRect(start, y - 0.25, scales.x(at(layer.right, index)) - start, 0.5);
    }
    if (!layer.low.length) continue;
    const top = scales.y(at(layer.high, index));
    context.fillRect(x - 0.25, top, 0.5, scales.y(at(layer.low, index)) - top);
  }
}

class Sheet {
  readonly element = h("canvas", { width: "0", height: "0" });
  private layers: Layer[] = [];

  constructor(private readonly painter: typeof paintCloud) {}

  clear(): void {
    this.layers = [];
    this.element.width = 0;
  }

  paint(layers: Layer[], scales: Scales, size: [number, number], moved: boolean): void {
    const isSame =
      layers.length === this.layers.length && layers.every((layer, i) => layer === this.layers[i]);
    if (isSame && !(moved && layers.length)) return;
    this.layers = layers;
    this.element.width = layers.length ? size[0] * devicePixelRatio : 0;
    this.element.height = layers.length ? size[1] * devicePixelRatio : 0;
    const context = this.element.getContext("2d");
    if (!context) return;
    context.scale(devicePixelRatio, devicePixelRatio);
    const [[left = 0, right = 0], [bottom = 0, top = 0]] = [scales.x.range(), scales.y.range()];
    context.rect(left, top, right - left, bottom - top);
    context.clip();
    for (const layer of layers) this.painter(context, layer, scales);
  }
}

export class Canvases {
  private readonly map = new Sheet(paintMap);
  private readonly clouds = new Sheet(paintCloud);
  readonly elements = [this.map.element, this.clouds.element];

  clear(): void {
    this.map.clear();
    this.clouds.clear();
  }

  /** Returns the layers that are left for SVG. */
  paint(layers: Layer[], scales: Scales, size: [number, number], moved: boolean): Layer[] {
    const maps = layers.filter(({ kind }) => kind === "map");
    // On a map, full-size symbols would hide the cells.
    const room = maps.length ? 0.2 : 1;
    const clouds = layers.filter(
      ({ kind, role, x }) => kind === "points" && x.length > room * (MAX_SVG_POINTS[role] ?? 1e9),
    );
    this.map.paint(maps, scales, size, moved);
    this.clouds.paint(clouds, scales, size, moved);
    return layers.filter((layer) => !maps.includes(layer) && !clouds.includes(layer));
  }
}
