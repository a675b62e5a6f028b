// Two panels, blended. What has no counterpart in the other is drawn as the nearer one has it.

import { bisect } from "d3-array";
import { at, type Layer, type Panel, type Range } from "../protocol";

type Column = "x" | "y" | "low" | "high";

export const mix = (near: number, far: number, share: number): number =>
  Number.isFinite(far) ? near + share * (far - near) : near;

/** Positive numbers follow a slider's logarithm more nearly in their own. */
export const mixSizes = (near: number, far: number, share: number): number =>
  near > 0 && far > 0 ? near * (far / near) ** share : mix(near, far, share);

const isSame = (a: Float64Array, b: Float64Array): boolean =>
  a.length === b.length && a.every((value, index) => Object.is(value, b[index]));

const rises = (x: Float64Array): boolean =>
  x.length > 2 && x.every((value, index) => !index || value > at(x, index - 1));

function resampled(from: Float64Array, values: Float64Array, to: Float64Array): Float64Array {
  let right = 1;
  return to.map((x) => {
    while (right < from.length - 1 && at(from, right) < x) right++;
    const share = (x - at(from, right - 1)) / (at(from, right) - at(from, right - 1));
    const [a, b] = [at(values, right - 1), at(values, right)];
    return share < 0 || share > 1 ? Number.NaN : share === 1 ? b : mix(a, b, share);
  });
}

function mixColumns(near: Layer, share: number, far: (name: Column) => Float64Array): Layer {
  const mixed = { ...near };
  for (const name of ["x", "y", "low", "high"] as const) {
    if (!near[name].length) continue;
    const other = far(name);
    mixed[name] = near[name].map((value, index) => mix(value, at(other, index), share));
  }
  return mixed;
}

function mixMaps(near: Layer, far: Layer, share: number): Layer {
  const cells = (own: Float64Array, other: Float64Array): number[] =>
    Array.from(own.subarray(1), (edge, i) => bisect(other, (edge + at(own, i)) / 2) - 1).map((i) =>
      i >= 0 && i < other.length - 1 ? i : Number.NaN,
    );
  const [columns, rows] = [cells(near.x, far.x), cells(near.y, far.y)];
  const values = near.values.map((value, cell) => {
    const row = at(rows, Math.floor(cell / columns.length));
    const other = row * (far.x.length - 1) + at(columns, cell % columns.length);
    return mix(value, Number.isNaN(other) ? value : at(far.values, other), share);
  });
  const ends = near.colour_range.map((end, side) => mix(end, at(far.colour_range, side), share));
  return { ...near, values, colour_range: ends as Range };
}

function mixLayers(near: Layer, far: Layer, share: number): Layer {
  if (near.kind === "map") return mixMaps(near, far, share);
  if (near.kind === "ranks") {
    const x = near.x.map((size, i) =>
      mix(size, at(far.x, far.ids.indexOf(at(near.ids, i))), share),
    );
    return { ...near, x };
  }
  const isCurve = near.kind === "line" || near.kind === "band";
  if (isCurve && !isSame(near.x, far.x) && rises(near.x) && rises(far.x)) {
    return mixColumns(near, share, (name) =>
      name === "x" ? near.x : resampled(far.x, far[name], near.x),
    );
  }
  const overlaps = (low: number, i: number): boolean =>
    low <= at(far.high, i) && at(far.low, i) <= at(near.high, i);
  const isAlike =
    near.x.length === far.x.length &&
    near.low.length === far.low.length &&
    (near.kind !== "spans" || near.low.every(overlaps));
  return isAlike ? mixColumns(near, share, (name) => far[name]) : near;
}

/** `share` is that of the far one, at most a half. */
export function mixPanels(near: Panel, far: Panel | undefined, share: number): Panel {
  if (!far || far.x.label !== near.x.label) return near;
  const unpaired = [...far.layers];
  const layers = near.layers.map((layer) => {
    // The mean of two random draws would be smoother than either.
    if (layer.role === "draw") return layer;
    const index = unpaired.findIndex(
      ({ kind, role }) => kind === layer.kind && role === layer.role,
    );
    const [other] = index < 0 ? [] : unpaired.splice(index, 1);
    return other ? mixLayers(layer, other, share) : layer;
  });
  return { ...near, layers };
}
