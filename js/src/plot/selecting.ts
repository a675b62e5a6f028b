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
  const roles = deletes ? ["held-out"] : ["training", "site", "held-out"];
  const layers = [
    ...shown.rows.filter(({ role, ids }) => ids.length && roles.includes(role)),
    ...added,
  ];
  const action = (points: Picked[]): Action => {
    const rows = points.filter(({ layer }) => !added.includes(layer)).map(idOf);
    const ids = points.filter(({ layer }) => added.includes(layer)).map(idOf);
    return deletes ? { type: "remove", rows, added: ids } : { type: "toggle", rows };
  };
  const act = (points: Picked[]): void => {
    if (points.length) link.send(action(points));
  };
  const outline = plot.overlay.append("path").attr("class", "tgp-brush");
  return {
    click: () => act([nearest(layers, scales, from) ?? []].flat()),
    drag: (to) => outline.attr("d", `M${from}H${to[0]}V${to[1]}H${from[0]}z`),
    drop: (to) => {
      if (!link.get("_added")?.is_sample) return act(inBox(layers, scales, from, to));
      // Only Python knows the rows that are not drawn.
      const [a, b] = [plot.position(from), plot.position(to)];
      link.send({ ...action([]), box: { panel: plot.name, x: [a.x, b.x], y: [a.y, b.y] } });
    },
    end: () => outline.remove(),
  };
}
