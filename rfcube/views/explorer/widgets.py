"""A widget for each control, kept from one view to the next."""

import math
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import panel as pn

from rfcube.views import style
from rfcube.views.explorer.choices import Control

# A menu is as wide as its longest option.
_WHOLE_NAMES: dict[str, Any] = {
    "styles": {"width": "max-content", "min-width": "90px", "max-width": "100%"},
    "margin": (4, 5),
}
_WRAPPED = "label { white-space: normal; overflow-wrap: anywhere }"
_SLIDER = partial(pn.widgets.FloatSlider, step=0.01, width=240, show_value=False)
_MAKERS: dict[str, Callable[..., Any]] = {
    "menu": partial(pn.widgets.Select, width=None, **_WHOLE_NAMES),
    "ticks": partial(pn.widgets.CheckBoxGroup, width=240, margin=(0, 10), stylesheets=[_WRAPPED]),
    "number": partial(pn.widgets.TextInput, width=90, margin=(4, 5)),
    "slider": _SLIDER,
    "log slider": _SLIDER,
}


def _settings(control: Control) -> dict[str, Any]:
    kind, title, texts, options = control
    if kind in ("menu", "ticks"):
        named = {words: str(value) for value, words in options.items()}
        return {"label": title, "options": named, "value": texts[0] if kind == "menu" else texts}
    if kind == "number":
        return {"label": title, "value": texts[0]}
    scale: Any = math.log10 if kind == "log slider" else float
    start, end, value = (scale(float(x)) for x in (*options, texts[0]))
    label = f"{title} = {style.label_text(float(texts[0]))}"
    return {"label": label, "start": start, "end": end, "value": value}


def _texts(kind: str, value: Any) -> list[str]:
    if kind == "log slider":
        return [f"{float(f'{10**value:.3g}'):.0f}"]
    return [f"{value:.4g}"] if kind == "slider" else value if kind == "ticks" else [value]


class Widgets(dict[str, Any]):
    """By the address's key. `edit` is called with a key and its texts when the user changes one."""

    def __init__(self, edit: Callable[[str, list[str]], None]) -> None:
        self._edit = edit
        self._settings: dict[str, dict[str, Any]] = {}
        self._boxes: dict[str, Any] = {}
        self.choices, self.fit = pn.FlexBox(), pn.Row()
        self.side = pn.Column()

    def _changed(self, key: str, kind: str, event: Any) -> None:
        if key in self and event.new != self._settings[key]["value"]:  # or it was set from here
            self._settings[key] |= {"value": event.new}
            self._edit(key, _texts(kind, event.new))

    def _add(self, key: str, control: Control, settings: dict[str, Any]) -> None:
        self[key] = self._boxes[key] = _MAKERS[control.kind](**settings)
        self[key].param.watch(partial(self._changed, key, control.kind), "value")
        if not control.kind.endswith("slider"):  # no drag to wait for, as Panel does for 50 ms
            self[key]._debounce = 0
        if control.kind == "ticks":  # which show no label of their own
            title = pn.widgets.StaticText(value=control.title, styles={"font-weight": "bold"})
            self._boxes[key] = pn.Column(title, self[key])

    def offer(self, controls: Mapping[str, Control]) -> None:
        shown = {key: control for key, control in controls.items() if control.kind != "hidden"}
        for key in self.keys() - shown.keys():
            del self[key], self._boxes[key], self._settings[key]
        places: dict[Any, list[Any]] = {self.choices: [], self.side: [], self.fit: []}
        for key, control in shown.items():
            before, self._settings[key] = self._settings.get(key), _settings(control)
            if before is None:
                self._add(key, control, self._settings[key])
            elif before != self._settings[key]:
                self[key].param.update(self._settings[key])
            place = self.choices if control.kind in ("menu", "number") else self.side
            places[self.fit if key.startswith("fit.") else place].append(self._boxes[key])
        for place, boxes in places.items():
            if place.objects != boxes:
                place.objects = boxes
