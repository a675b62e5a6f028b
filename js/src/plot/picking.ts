// Which points are under the pointer.

import { at, type Layer, type Range } from "../protocol";
import type { Scales } from "./marks";

export interface Picked {
  layer: Layer;
  index: number;
}

const REACH_PX = 8;

function* pixels(layers: Layer[], scales: Scales): Generator<[Picked, number, number]> {
  for (const layer of layers) {
    if (layer.kind !== "points") continue;
    for (let index = 0; index < layer.x.length; index++) {
      yield [{ layer, index }, scales.x(at(layer.x, index)), scales.y(at(layer.y, index))];
    }
  }
}

export function nearest(layers: Layer[], scales: Scales, [x, y]: Range): Picked | undefined {
  let [best, distance]: [Picked | undefined, number] = [undefined, REACH_PX];
  for (const [picked, px, py] of pixels(layers, scales)) {
    const apart = Math.hypot(px - x, py - y);
    if (apart <= distance) [best, distance] = [picked, apart];
  }
  return best;
}

export function inBox(layers: Layer[], scales: Scales, from: Range, to: Range): Picked[] {
  const between = (value: number, a: number, b: number): boolean =>
    Math.min(a, b) <= value && value <= Math.max(a, b);
  return [...pixels(layers, scales)]
    .filter(([, x, y]) => between(x, from[0], to[0]) && between(y, from[1], to[1]))
    .map(([picked]) => picked);
}

export const idOf = ({ layer, index }: Picked): number => at(layer.ids, index);

export function pixelOf(layers: Layer[], scales: Scales, id: number): Range | undefined {
  for (const layer of layers) {
    const index = layer.ids.indexOf(id);
    if (index >= 0) return [scales.x(at(layer.x, index)), scales.y(at(layer.y, index))];
  }
  return undefined;
}
