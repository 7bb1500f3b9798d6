"""From a file's bytes to stretches of text."""

import codecs
import io
import re
from collections.abc import Iterable, Iterator

from rfcube.data.files import records
from rfcube.data.files.records import OpenFile
from rfcube.errors import RfcubeError
from rfcube.limits import MAX_RECORD_CHARACTERS

type Stretch = tuple[int, str]  # the number of its first line, and its text
_SAMPLE_BYTES = 4096
_CONTROL = re.compile(r"[\0-\x08\x0e-\x1a]")


def _refuse_binary(file: OpenFile, sample: bytes) -> None:
    """Latin-1 decodes anything, but no text has many NULs, or many different control characters."""
    controls = _CONTROL.findall(sample.decode(file.settings.encoding, "ignore"))
    varied = len(set(controls)) >= 8 and 50 * len(controls) > len(sample)
    if varied or 4 * controls.count("\0") > len(sample) + 4:
        raise RfcubeError(
            f"{file.name} is binary, not text in this `encoding`. Set that to 'utf-16' if it was "
            "saved so, name it .bin if it holds token ids, or leave it out with a glob"
        )


def decoded(file: OpenFile) -> Iterator[Stretch]:
    """The text, cut anywhere, with no byte-order mark and with every line ending as a newline."""
    encoding, line, at_start = file.settings.encoding, 1, not file.lines_before
    decoder = io.IncrementalNewlineDecoder(codecs.getincrementaldecoder(encoding)(), True)
    while True:
        raw = file.stream.read(records.BATCH_BYTES)
        if at_start:
            _refuse_binary(file, raw[:_SAMPLE_BYTES])
        try:
            text = decoder.decode(raw, final=not raw)
        except UnicodeError as error:
            good = error.object[: error.start] if isinstance(error, UnicodeDecodeError) else b""
            raise file.error(
                line + len((good + b"x").splitlines()) - 1,
                f"this is not {encoding} text. If it is text, set `encoding` to what it was "
                "saved in, such as 'latin-1' or 'utf-16'",
            ) from None
        if text := text.removeprefix("\ufeff") if at_start else text:
            yield line, text
        if not raw:
            return
        line, at_start = line + text.count("\n"), False


def check_length(file: OpenFile, line: int, length: int) -> None:
    if length > MAX_RECORD_CHARACTERS:
        raise file.error(line, f"longer than {MAX_RECORD_CHARACTERS:,} characters; cut it")


def whole_lines(file: OpenFile, stretches: Iterable[Stretch]) -> Iterator[Stretch]:
    """The same text, cut only after a newline. The last line gets one if it has none."""
    unfinished: list[str] = []
    line, text = 1, ""
    for line, text in stretches:
        if end := text.rfind("\n") + 1:
            yield line, "".join([*unfinished, text[:end]])
            unfinished = []
        unfinished.append(text[end:])
        check_length(file, line, sum(map(len, unfinished)))
    if any(unfinished):
        yield line + text.count("\n"), "".join([*unfinished, "\n"])
