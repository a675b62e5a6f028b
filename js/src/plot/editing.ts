// Adding, moving, selecting and deleting held-out points on the panel that shows them.

import type { Link } from "../link";
import { type Action, at, type Layer, type Range, type State, unpack } from "../protocol";
import { type Gesture, onGesture } from "./gesture";
import { idOf, inBox, nearest, type Picked, pixelOf } from "./picking";
import type { Plot } from "./plot";
import type { Zoom } from "./zoom";

export type Tool = "add" | "simulate" | "select" | "delete";

const NUDGES: Record<string, Range> = {
  ArrowLeft: [-4, 0],
  ArrowRight: [4, 0],
  ArrowUp: [0, -4],
  ArrowDown: [0, 4],
};

export class Editing {
  tool: Tool;
  private chosen: number | undefined;
  /** Where a point was dropped, until Python confirms it. */
  private dropped: State["_moving"] = null;
  private readonly ring;
  private readonly box;

  constructor(
    private readonly link: Link,
    private readonly plot: Plot,
    private readonly zoom: Zoom,
  ) {
    const { has_truth, is_component } = link.get("_options");
    this.tool = is_component ? "select" : has_truth ? "simulate" : "add";
    this.ring = plot.overlay.append("circle").attr("class", "tgp-ring");
    this.box = plot.overlay.append("path").attr("class", "tgp-brush");
    link.on("change:_added", () => {
      this.dropped = null;
    });
    onGesture(plot, (from) => this.begin(from));
    plot.surface.addEventListener("keydown", (event) => {
      if (this.press(event.key)) event.preventDefault();
    });
  }

  rows(): Layer[] {
    return this.link.get("_rows")?.map(unpack) ?? [];
  }

  added(): Layer[] {
    const layers = this.link.get("_added")?.layers.map(unpack) ?? [];
    const moving = this.link.get("_moving") ?? this.dropped;
    if (!moving) return layers;
    const [id, x, y] = moving;
    return layers.map((layer) => {
      const index = layer.ids.indexOf(id);
      if (index < 0) return layer;
      const rise = y - at(layer.y, index);
      const moved = (values: Float64Array, by: number): Float64Array =>
        values.map((value, other) => (other === index ? value + by : value));
      const [low, high] = [moved(layer.low, rise), moved(layer.high, rise)];
      return {
        ...layer,
        x: moved(layer.x, x - at(layer.x, index)),
        y: moved(layer.y, rise),
        low,
        high,
      };
    });
  }

  paint(): void {
    this.plot.surface.dataset.tool = this.tool;
    const pixel = this.chosenPixel();
    const [x, y] = pixel ?? [0, 0];
    this.ring
      .attr("cx", x)
      .attr("cy", y)
      .attr("r", pixel && this.plot.contains(pixel) ? 10 : 0);
  }

  private chosenPixel(): Range | undefined {
    const { scales } = this.plot;
    return scales && pixelOf(this.added(), scales, this.chosen ?? -1);
  }

  /** Data coordinates, kept within the plot. */
  private position([x, y]: Range): { x: number; y: number } {
    const value = (name: "x" | "y", pixel: number): number =>
      this.plot.scales?.[name].copy().clamp(true).invert(pixel) ?? Number.NaN;
    return { x: value("x", x), y: value("y", y) };
  }

  private begin(from: Range): Gesture {
    const { link, plot, tool } = this;
    const { scales } = plot;
    if (!scales) return {};
    if (tool === "select" || tool === "delete") {
      const added = tool === "delete" ? this.added() : [];
      const roles = tool === "select" ? ["training", "held-out"] : ["held-out"];
      const shown = link.get("_options").is_component ? (plot.panel?.layers ?? []) : this.rows();
      const layers = [
        ...shown.filter(({ role, ids }) => ids.length && roles.includes(role)),
        ...added,
      ];
      const act = (points: Picked[]): void => {
        const rows = points.filter(({ layer }) => !added.includes(layer)).map(idOf);
        const ids = points.filter(({ layer }) => added.includes(layer)).map(idOf);
        const action: Action =
          tool === "select" ? { type: "toggle", rows } : { type: "remove", rows, added: ids };
        if (points.length) link.send(action);
      };
      return {
        click: () => act([nearest(layers, scales, from) ?? []].flat()),
        drag: (to) => this.box.attr("d", `M${from}H${to[0]}V${to[1]}H${from[0]}z`),
        drop: (to) => act(inBox(layers, scales, from, to)),
        end: () => this.box.attr("d", null),
      };
    }
    const point = nearest(this.added(), scales, from);
    this.chosen = point && idOf(point);
    link.refresh();
    if (point) return this.move(idOf(point));
    const { x, y } = this.position(from);
    return {
      ...this.zoom.pan(plot, from),
      click: () => link.send(tool === "add" ? { type: "add", x, y } : { type: "simulate", x }),
    };
  }

  private move(id: number): Gesture {
    return {
      drag: (to) => {
        const { x, y } = this.position(to);
        this.link.set({ _moving: [id, x, y] });
      },
      drop: (to) => this.drop(id, to),
      end: () => this.link.set({ _moving: null }),
    };
  }

  private drop(id: number, pixel: Range): void {
    const { x, y } = this.position(pixel);
    this.dropped = [id, x, y];
    this.link.send({ type: "move", id, x, y });
  }

  /** Whether the key meant something. */
  private press(key: string): boolean {
    const turn = { PageDown: 1, PageUp: -1 }[key];
    const [pixel, id, nudge] = [this.chosenPixel(), this.chosen, NUDGES[key]];
    if (turn) {
      const ids = this.added().flatMap((layer) => [...layer.ids]);
      this.chosen = ids.at((ids.indexOf(id ?? -1) + turn) % ids.length);
    } else if (!pixel || id === undefined) {
      return false;
    } else if (nudge) {
      this.drop(id, [pixel[0] + nudge[0], pixel[1] + nudge[1]]);
    } else if (key === "Delete" || key === "Backspace") {
      this.link.send({ type: "remove", rows: [], added: [id] });
    } else if (key === "Escape") {
      this.chosen = undefined;
    } else {
      return false;
    }
    this.link.refresh();
    return true;
  }
}
