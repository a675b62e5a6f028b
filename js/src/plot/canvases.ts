// What is too much for SVG: a map, and above it clouds of points. Each is painted only when new.

import { h } from "../dom";
import { at, type Layer } from "../protocol";
import { paintMap } from "./map";
import type { Scales } from "./marks";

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
  const colour = style.getPropertyValue(isHeld ? "--tgp-green" : "--tgp-point");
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
