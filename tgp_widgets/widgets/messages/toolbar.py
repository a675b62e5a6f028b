"""What the page needs to build its controls, as messages."""

from typing import Any

import numpy as np

from tgp_widgets.widgets.messages.wire import encode
from tgp_widgets.widgets.session.editor import Editor
from tgp_widgets.widgets.session.menus import FIXED_MENUS, HELP
from tgp_widgets.widgets.session.session import Session
from tgp_widgets.widgets.session.setting_table import MAX_DRAWS


def options_message(session: Session) -> dict[str, Any]:
    settings = session.settings
    menus = {name: menu.options for name, menu in settings.menus.items()}
    repaired = session.held_out.repair_of(settings.name_of("kernel"))
    return {
        "menus": {name: list(names) for name, names in (menus | FIXED_MENUS).items()},
        "unsuited": settings.unsuited,
        "noise_can_vary": settings.noise_can_vary,
        "help": HELP,
        "max_draws": MAX_DRAWS,
        "repaired": f"{repaired.sentence} Undo takes that back." if repaired else "",
        **session.editor.options(),
    }


def added_message(editor: Editor, refusal: str, serial: int) -> Any:
    history, present = editor.history, editor.present
    return encode(
        {
            "layers": present.added_layers(),
            "size": len(present),
            "measured": len(present) - int(np.sum(present.origins == "hand")),
            "is_sample": any(part.is_sample for part in (*present.split.drawn, *present.drawn)),
            "can_undo": bool(history.past),
            "can_redo": bool(history.future),
            "refusal": refusal,
            "remark": editor.remark(),
            "edits": serial,  # so that a repeated refusal is still an answer
        }
    )
