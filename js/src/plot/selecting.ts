// Picking and brushing observations, to hold them out, give them back or delete them.

import type { Link } from "../link";
import type { Action, Layer, Range } from "../protocol";
import type { Gesture } from "./gesture";
import { idOf, inBox, nearest, type Picked } from "./picking";
import type { Plot } from "./plot";

export interface Pickable {
  rows: Layer[];
  added: Layer[];
}

const EDGE_PX = 8;

export function selectable(rows: Layer[], deletes: boolean): Layer[] {
  const roles = deletes ? ["held-out"] : ["training", "site", "held-out"];
  return rows.filter(({ role, ids }) => ids.length && roles.includes(role));
}

export function selection(
  link: Link,
  plot: Plot,
  from: Range,
  deletes: boolean,
  shown: Pickable,
): Gesture {
  const { scales } = plot;
  if (!scales) return {};
  const added = deletes ? shown.added : [];
  const layers = [...selectable(shown.rows, deletes), ...added];
  const action = (points: Picked[], by_y = false): Action => {
    const rows = points.filter(({ layer }) => !added.includes(layer)).map(idOf);
    const ids = points.filter(({ layer }) => added.includes(layer)).map(idOf);
    return deletes ? { type: "remove", rows, added: ids } : { type: "toggle", rows, by_y };
  };
  const act = (points: Picked[], byY = false): void => {
    if (points.length) link.send(action(points, byY));
  };
  const outline = plot.overlay.append("path").attr("class", "tgp-brush");
  return {
    click: () => act([nearest(layers, scales, from) ?? []].flat()),
    drag: (to) => outline.attr("d", `M${from}H${to[0]}V${to[1]}H${from[0]}z`),
    drop: (to) => {
      const [bottom = 0, top = 0] = scales.y.range();
      const [upper, lower] = [Math.min(from[1], to[1]), Math.max(from[1], to[1])];
      // At the plot's edge the box is open, for rows beyond it that are not drawn.
      const ends: Range = [
        lower > bottom - EDGE_PX ? Infinity : lower,
        upper < top + EDGE_PX ? -Infinity : upper,
      ];
      const inside = inBox(layers, scales, [from[0], ends[0]], [to[0], ends[1]]);
      const column = inBox(layers, scales, [from[0], -Infinity], [to[0], Infinity]);
      const byY = plot.name !== "map" && inside.length > 1 && inside.length < column.length;
      if (!link.get("_added")?.is_sample) return act(inside, byY);
      // Only Python knows the rows that are not drawn.
      const x = [from, to].map((pixel) => plot.position(pixel).x).sort((a, b) => a - b) as Range;
      const [low = null, high = null] = ends.map((end) =>
        Number.isFinite(end) ? scales.y.invert(end) : null,
      );
      link.send({ ...action([], byY), box: { panel: plot.name, x, y: [low, high] } });
    },
    end: () => outline.remove(),
  };
}
