"""How each role looks in matplotlib and bqplot. js/src/styles/marks.css is the browser's copy."""

from dataclasses import dataclass, replace
from typing import Literal

from tgp_widgets.panels.description import Layer

Symbol = Literal["circle", "diamond", "square", "triangle", "cross", "plus", "none"]

# Okabe and Ito's hues, which stay apart under colour blindness.
BLUE, SKY, ORANGE, VERMILION = "#0072b2", "#56b4e9", "#e69f00", "#c24e00"
GREEN, PURPLE, GREY = "#00805d", "#b0478a", "#5d6672"
DIVERGING = ("#053f73", "#4a9fd4", "#ffffff", "#ee9245", "#8a2c00")  # a map's, from low to high
CHANCES = DIVERGING[2::-1]  # those of a map of log10 of a probability
BLANK = "#dfe2e6"  # its cells without data
HUES = (BLUE, VERMILION, PURPLE, ORANGE, SKY, GREY)  # a layer's, from 1; green means held out
LEVEL_HUES, NEUTRAL = 5, 6  # how many of them go to levels, and the one that is no level's
ARROW, BARB = 12.0, 3.5  # in pixels, of the arrow that starts at a censored point
ARROW_LABELS = {-1: "truth is below", 1: "truth is above"}


@dataclass(frozen=True)
class Style:
    """How the layers of one role look."""

    colour: str = GREY
    opacity: float = 1.0
    width: float = 2.0  # of lines and error bars, in pixels
    dashed: bool = False
    symbol: Symbol = "circle"
    size: float = 6.0  # of the symbol, in pixels
    hollow: bool = False


STYLES = {
    "mean": Style(BLUE),
    "band": Style(BLUE, 0.3),
    "observation-band": Style(SKY, 0.17),
    "own-error": Style(VERMILION, 0.14),
    "model": Style(VERMILION, width=1.6, dashed=True),
    "draw": Style(BLUE, 0.55, width=0.8),
    "group": Style("#333a44", 0.6, width=0.9),
    "off": Style(ORANGE, 0.17),
    "likely-off": Style(ORANGE, 0.08),
    "beyond": Style(GREY, 0.1),
    "training": Style(GREY, 0.55, width=0.8, size=4),
    "absorbed": Style(PURPLE, width=0.8, size=7),
    "held-out": Style(GREEN, width=0.8, symbol="diamond"),
    "simulated": Style(GREEN, width=0.8, symbol="square"),
    "hand": Style(PURPLE, symbol="triangle", size=10, hollow=True),
    "outlier": Style(VERMILION, size=12, hollow=True),
    "pooled": Style("#333a44", width=1.2, size=7),
    "alone": Style(VERMILION, width=1.2, symbol="cross"),
    "honest": Style(BLUE, size=7),
    "naive": Style(VERMILION, width=1.6, dashed=True, symbol="cross"),
    "seen": Style(width=1),
    "guide": Style(width=1),
    "range": Style(opacity=0.35, width=6, symbol="none"),
    "reference": Style(opacity=0.3),
    "observed": Style(GREEN),
    "histogram": Style(GREEN, 0.4),
    "contour": Style(BLUE, width=1.3),
    "estimate": Style(BLUE),
    "target": Style(VERMILION, symbol="plus", size=12),
    "map": Style("#333a44", 0.45, width=0.7),  # its hatching
    "site": Style("#333a44", 0.4, size=1.5),
    "slice": Style("#333a44", width=1, dashed=True),
    "rank": Style(BLUE, 0.7),
    "present": Style(VERMILION, width=1.6),
    "repair": Style(ORANGE),
    "chance": Style(),  # a map, in the colours of CHANCES
    "run": Style("#333a44", size=5),
    "tolerance": Style(VERMILION, width=1.6, dashed=True),
    "next": Style(PURPLE, width=1.6, symbol="diamond", size=11, hollow=True),
    "spread": Style(BLUE),
    "residual": Style(GREY, 0.55, size=3.5),
    "edit": Style(PURPLE),
    "pinned": Style(PURPLE, 0.55, width=1.5),
    "pinned-band": Style(PURPLE, 0.12),
}


def style_of(layer: Layer) -> Style:
    """Return the style of the layer's role, in the colour of its level if it has one."""
    style = STYLES[layer.role]
    if not layer.hue:
        return style
    opacity = {"band": 0.15, "training": 0.8}.get(layer.role, style.opacity)
    return replace(style, colour=HUES[layer.hue - 1], opacity=opacity)
