"""The page's address, which holds every choice as text, and the controls that edit it."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from typing import Any, Literal, NamedTuple

from rfcube.errors import RfcubeError, real_number

type Address = Mapping[str, Sequence[str]]  # as `urllib.parse.parse_qs` gives it
type Kind = Literal["menu", "ticks", "number", "slider", "log slider", "hidden"]


class Control(NamedTuple):
    """One key of the address: what it holds, and what a widget offers in its place."""

    kind: Kind
    title: str
    texts: list[str]
    options: Any = None  # what each text reads as, or a slider's ends


def number_in(text: str) -> Any:
    """The number that a text spells, or else the text."""
    for kind in (int, float):
        with suppress(ValueError):
            return kind(text)
    return text


def _meant(text: str, options: Mapping[Any, str]) -> list[Any]:
    return [x for x in options if str(x) == text] or [x for x in [number_in(text)] if x in options]


def _quoted(text: str) -> str:
    return repr(text[:60]) if isinstance(number_in(text), str) else text[:60]


class Chooser:
    """Reads an address one choice at a time. One that cannot be met gets a default and a remark."""

    def __init__(self, given: Address) -> None:
        self.given = given
        self.controls: dict[str, Control] = {}
        self.remarks: list[str] = []

    @property
    def address(self) -> Address:
        """With every default written out, so that it means the same when the cube has grown."""
        return {key: control.texts or [""] for key, control in self.controls.items()}

    def text(self, key: str) -> str:
        return self.given.get(key, [""])[-1]

    def wished(self, key: str, options: Mapping[Any, str]) -> list[Any]:
        """The option that the address names, if it names one."""
        known = {x: x for x in options}  # 1000.0 finds 1000
        return [known[x] for x in _meant(self.text(key), options)]

    def one(
        self,
        key: str,
        title: str,
        options: Mapping[Any, str],
        default: Callable[[], Any] | None = None,
        kind: Kind = "menu",
        lack: str = "",
    ) -> Any:
        """One of the options. `lack` opens the remark on any other, which is named next."""
        if found := self.wished(key, options):
            value = found[0]
        else:
            value = default() if default else next(iter(options))
            if text := self.text(key):
                lack = lack or f"“{title}” cannot be"
                self.remarks.append(f"{lack} {_quoted(text)}, so the page shows {options[value]}.")
        self.controls[key] = Control(kind, title, [str(value)], options)
        return value

    def some(
        self, key: str, title: str, options: Mapping[str, str], default: Sequence[str] = ()
    ) -> tuple[str, ...]:
        texts = self.given.get(key, default)
        for text in texts:
            if text and text not in options:
                self.remarks.append(f"“{title}” has no {_quoted(text)}.")
        values = [x for x in options if x in texts]
        if options:
            self.controls[key] = Control("ticks", title, values, options)
        return tuple(values)

    def number(
        self, key: str, title: str, ends: Any, default: Callable[[], float], kind: Kind = "number"
    ) -> float:
        try:
            value = real_number(title, number_in(self.text(key)), *ends)
        except RfcubeError, OverflowError:
            value = float(default())
            if text := self.text(key):
                self.remarks.append(
                    f"“{title}” takes a number from {ends[0]:g} to {ends[1]:g}, "
                    f"not {_quoted(text)}, so it is {value:g}."
                )
        self.controls[key] = Control(kind, title, [repr(value).removesuffix(".0")], ends)
        return value
