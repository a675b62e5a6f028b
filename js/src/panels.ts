// The panels and their toolbar.

import { toolbar, zoomButtons } from "./controls/toolbar";
import { h } from "./dom";
import type { Link } from "./link";
import { Editing } from "./plot/editing";
import { onGesture } from "./plot/gesture";
import { attachHover } from "./plot/hover";
import { Plot } from "./plot/plot";
import { Zoom } from "./plot/zoom";
import { unpack } from "./protocol";

/** Without `editable`, the frame's panels hold their own points and only the zoom is offered. */
export function panels(link: Link, editable = true): HTMLElement[] {
  const curves = h("div", { class: "tgp-curves" });
  const checks = h("div", { class: "tgp-checks" });
  const zoom = new Zoom(() => link.refresh());
  const [fit, discrepancy] = [new Plot("fit"), new Plot("discrepancy")];
  // A component's rows have no one x, so they are picked where their predictions are shown.
  const rates = link.get("_options").is_component ? new Plot("rates") : undefined;
  const editing = editable ? new Editing(link, rates ?? fit, zoom) : undefined;
  const plots = new Map<string, Plot>();
  const linked = [fit, discrepancy];
  for (const plot of rates ? [...linked, rates] : linked) {
    plots.set(plot.name, plot);
    attachHover(plot);
    curves.append(plot.element);
  }
  for (const plot of linked) {
    zoom.attach(plot);
    if (plot !== fit || rates || !editing) onGesture(plot, (from) => zoom.pan(plot, from));
  }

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
    for (const [name, plot] of plots) {
      plot.element.hidden = described.length > 0 && !described.some((panel) => panel.name === name);
    }
    for (const panel of described) {
      const plot = plotFor(panel.name);
      let layers = panel.layers.map(unpack);
      if (plot === fit && editing) {
        const [bands, others] = [true, false].map((wanted) =>
          layers.filter((layer) => (layer.kind === "band") === wanted),
        );
        layers = [...(bands ?? []), ...editing.rows(), ...(others ?? []), ...editing.added()];
      }
      const extent = linked.includes(plot) && panel.x.domain;
      plot.paint(
        { ...panel, layers },
        link.steady,
        extent ? zoom.view(extent, link.steady) : undefined,
      );
    }
    editing?.paint();
  });
  const tools = editing
    ? toolbar(link, editing, zoom)
    : h("div", { class: "tgp-row tgp-toolbar" }, zoomButtons(zoom));
  return [tools, h("div", { class: "tgp-plots" }, curves, checks)];
}
