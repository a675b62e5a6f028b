// The next step that a warning or a failing verdict offers.

import { button, h, showText } from "../dom";
import type { Link } from "../link";
import { isRunning, jobStatus } from "./job";
import { turnAveragingOn } from "./switches";

export function offers(link: Link): HTMLElement {
  const average = button(
    "Average over the hyperparameters",
    link.get("_options").help.hyperparameters ?? "",
    () => turnAveragingOn(link),
  );
  const repair = button(
    "Repair the kernel",
    "Try rougher kernels and added components, and take the one that the training rows support " +
      "best. It cannot mend a wrong likelihood, or a noise that varies.",
    () => link.send({ type: "repair" }),
  );
  const said = h("span", { class: "tgp-repaired", hidden: "" });
  link.onRefresh(() => {
    const frame = link.frame;
    average.hidden = !frame?.offers_average;
    repair.hidden = !frame?.offers_repair || isRunning(link, "repair");
    showText(said, link.get("_options").repaired);
  });
  const status = jobStatus(link, "repair", "Trying other kernels");
  return h("span", { class: "tgp-offers" }, average, repair, status, said);
}
