// The five panels and their toolbar.

import { toolbar } from "./controls/toolbar";
import { h } from "./dom";
import type { Link } from "./link";
import { Editing } from "./plot/editing";
import { onGesture } from "./plot/gesture";
import { attachHover } from "./plot/hover";
import { Plot } from "./plot/plot";
import { Zoom } from "./plot/zoom";
import { unpack } from "./protocol";

export function panels(link: Link): HTMLElement[] {
  const curves = h("div", { class: "tgp-curves" });
  const checks = h("div", { class: "tgp-checks" });
  const zoom = new Zoom(() => link.refresh());
  const [fit, discrepancy] = [new Plot("fit"), new Plot("discrepancy")];
  const editing = new Editing(link, fit, zoom);
  const plots = new Map([
    ["fit", fit],
    ["discrepancy", discrepancy],
  ]);
  for (const plot of plots.values()) {
    zoom.attach(plot);
    attachHover(plot);
    curves.append(plot.element);
  }
  onGesture(discrepancy, (from) => zoom.pan(discrepancy, from));

  const plotFor = (name: string): Plot => {
    const known = plots.get(name);
    if (known) return known;
    const plot = new Plot(name);
    attachHover(plot);
    checks.append(plot.element);
    plots.set(name, plot);
    return plot;
  };

  link.onRefresh(() => {
    const described = link.get("_frame")?.panels ?? [];
    // Every panel must be in the page before any measures its width.
    for (const panel of described) plotFor(panel.name);
    for (const panel of described) {
      const plot = plotFor(panel.name);
      let layers = panel.layers.map(unpack);
      if (plot === fit) {
        const [lines, bands] = [true, false].map((wanted) =>
          layers.filter((layer) => (layer.kind === "line") === wanted),
        );
        layers = [...(bands ?? []), ...editing.rows(), ...(lines ?? []), ...editing.added()];
      }
      const linked = plot.element.parentElement === curves && panel.x.domain;
      plot.paint(
        { ...panel, layers },
        link.steady,
        linked ? zoom.view(linked, link.steady) : undefined,
      );
    }
    editing.paint();
  });
  return [toolbar(link, editing, zoom), h("div", { class: "tgp-plots" }, curves, checks)];
}
