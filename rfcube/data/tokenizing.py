"""Tokenisers: each turns batches of records into one stream, with an end after every record."""

import functools
import hashlib
import json
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from rfcube.arrays import spans
from rfcube.data.corpus import EOS
from rfcube.data.files.hub import HUB_MODEL, commit_of, download
from rfcube.data.files.records import Records
from rfcube.data.tokens import NO_ID, Tokens, numbered, texts_of
from rfcube.errors import RfcubeError, nearest, whole_number

_OTHER_SPACES = "\x85\xa0\u1680\u2028\u2029\u202f\u205f\u3000" + "".join(
    map(chr, range(0x2000, 0x200B))
)
_TO_SPACE = bytes.maketrans(b"\t\n\v\f\r\x1c\x1d\x1e\x1f", b" " * 9)
_NOT_A_CHARACTER = 0x110000
_JOINT = "\x00c941e7b05fd3a862\x00"  # parts records, as a MIME boundary does: no text has it
_PRETOKENS = r"'(?:[sdmt]|ll|ve|re)| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"  # GPT-2's
# A tokenizer.json does not say which token ends a text. These are the names in use, surest first.
_END_TOKENS = (
    *("<|endoftext|>", "<|end_of_text|>", "<\uff5cend\u2581of\u2581sentence\uff5c>", "<|eos|>"),
    *("<eos>", "<EOS>", "[EOS]", "</s>", "[SEP]"),
)


def _spaced(batch: Records) -> np.ndarray:
    """The batch in UTF-8, with `<eos>` after each record and a plain space for all white space."""
    if isinstance(batch, str):
        raw = batch.encode().replace(b"\n", f" {EOS} ".encode())
    elif isinstance(batch, pa.Array):
        texts = pa.concat_arrays([batch.drop_null(), pa.array([""], batch.type)])
        together = pa.LargeListArray.from_arrays([0, len(texts)], texts)
        joined = pc.binary_join(together, pa.scalar(f" {EOS} ", batch.type))
        raw = joined[0].as_buffer().to_pybytes()
    else:
        raw = f" {EOS} ".encode().join(map(str.encode, [*texts_of(batch), ""]))
    data = np.frombuffer(bytearray(raw.translate(_TO_SPACE)), np.uint8)
    if not raw.isascii():
        leads = np.flatnonzero(data >= 0xC2)
        triples = data[leads[:, None] + np.arange(3)] @ np.array([2**16, 2**8, 1])
        for length, codes in ((2, triples >> 8), (3, triples)):
            spaces = [int.from_bytes(space.encode()) for space in _OTHER_SPACES]
            data[leads[np.isin(codes, spaces), None] + np.arange(length)] = ord(" ")
    return data


@dataclass(frozen=True)
class Whitespace:
    """Splits as `str.split` does."""

    identity = "whitespace"
    eos = EOS

    def __call__(self, batches: Sequence[Records]) -> Tokens:
        chunks = []
        for data in map(_spaced, batches):
            # Cutting after each space gives Arrow the words with no copy: each keeps its space.
            offsets = np.append(0, np.flatnonzero(data == ord(" ")) + 1)
            buffers = pa.py_buffer(offsets), pa.py_buffer(data)
            chunks.append(pa.LargeStringArray.from_buffers(len(offsets) - 1, *buffers))
        if not any(map(len, chunks)):
            return Tokens(pa.array([], pa.large_string()), np.empty(0, np.int32))
        encoded = pa.chunked_array(chunks).dictionary_encode().chunks
        words = pc.ascii_rtrim(encoded[0].dictionary, " ")
        ids = np.concatenate([chunk.indices.to_numpy() for chunk in encoded])
        return Tokens(words, ids[ids != words.index("").as_py()])


@dataclass(frozen=True)
class Characters:
    """A word for each code point."""

    identity = "characters"
    eos = EOS

    def __call__(self, batches: Sequence[Records]) -> Tokens:
        texts = [text for batch in batches for text in texts_of(batch)]
        points = np.frombuffer("".join(texts).encode("utf-32-le"), "<u4")
        ends = np.cumsum([len(text) for text in texts], dtype=np.int64)
        points = np.insert(points, ends, _NOT_A_CHARACTER)
        occurs = np.bincount(points) > 0
        words = [EOS if p == _NOT_A_CHARACTER else chr(p) for p in np.flatnonzero(occurs)]
        return Tokens(pa.array(words, pa.large_string()), (occurs.cumsum() - 1).take(points))


class _Compiled(NamedTuple):
    tokenizer: Any
    eos: int
    joins: bool  # whether records joined by `_JOINT` give the ids that they give one by one


@functools.lru_cache(maxsize=2)
def _compiled(path: Path, identity: str) -> _Compiled:
    from tokenizers import AddedToken, Tokenizer

    try:
        model = Tokenizer.from_str(path.read_text(encoding="utf-8-sig"))
        model.add_special_tokens([AddedToken(_JOINT, normalized=False)])
        tokenizer = model.compile()
    except ValueError as error:
        raise RfcubeError(f"{path} is not a tokenizer.json that can be used: {error}") from None
    ids = tokenizer.get_vocab()
    joint, eos = ids.pop(_JOINT), max(ids.values(), default=0) + 1
    # Text is cut at added tokens first, and only a normaliser can tell where a record starts.
    plain = model.normalizer is None and model.piece_normalizer is None
    return _Compiled(tokenizer, eos, plain and joint == eos)


@dataclass(frozen=True)
class TokenizerFile:
    """A tokenizer.json. Words are its ids, and `<eos>` is the one after its last."""

    path: Path
    identity: str
    commit: str | None = None  # on the Hub

    @classmethod
    def at(cls, path: Path, commit: str | None = None) -> TokenizerFile:
        return cls(path, hashlib.sha256(path.read_bytes()).hexdigest(), commit)

    @property
    def eos(self) -> int:
        return _compiled(self.path, self.identity).eos

    @property
    def end_of_text(self) -> int:
        """The id of the model's own end-of-text token, or -1."""
        added = json.loads(self.path.read_bytes()).get("added_tokens") or []
        # RoBERTa ends a text with </s>, and has <|endoftext|> as an ordinary, unused word.
        special = {token["content"] for token in added if token.get("special")}
        names = sorted(_END_TOKENS, key=lambda name: name not in special)
        ids = map(_compiled(self.path, self.identity).tokenizer.token_to_id, names)
        return next((found for found in ids if found is not None), NO_ID)

    def __call__(self, batches: Sequence[Records]) -> Tokens:
        tokenizer, eos, joins = _compiled(self.path, self.identity)
        streams = [np.empty(0, kind := np.min_scalar_type(eos))]
        for texts in filter(None, map(texts_of, batches)):
            if joins:  # a text costs the library as much as some fifty tokens
                texts = [_JOINT.join(texts[s]) for s in spans(len(texts), len(texts) // 32 + 1)]
            encoded = tokenizer.encode_batch(
                texts, add_special_tokens=False, padding=None, truncation=None
            )
            ids = [np.from_dlpack(text.ids_dlpack) for text in encoded]
            stream = np.concatenate(ids).astype(kind)
            streams.append(np.insert(stream, np.cumsum(list(map(len, ids))), eos))
        return numbered(np.concatenate(streams))


@dataclass(frozen=True)
class UntrainedBpe:
    """Byte-level BPE with GPT-2's pre-tokens, to be trained on the corpus."""

    size: int

    @property
    def identity(self) -> str:
        return f"bpe:{self.size}"

    def train(self, texts: Iterable[str]) -> str:
        """The text of its tokenizer.json."""
        import rustbpe

        trainer = rustbpe.Tokenizer()
        trainer.train_from_iterator(iter(texts), self.size, buffer_size=1024, pattern=_PRETOKENS)
        # In a tokenizer.json a byte is written as itself if it prints, or else from U+0100 on.
        hidden = [byte for byte in range(256) if byte == 32 or not chr(byte).isprintable()]
        spelling = {byte: 256 + index for index, byte in enumerate(hidden)}
        vocabulary: dict[str, int] = {}
        for token, _ in sorted(trainer.get_mergeable_ranks(), key=lambda entry: entry[1]):
            vocabulary.setdefault(
                bytes(token).decode("latin-1").translate(spelling), len(vocabulary)
            )
        cuts = ((token[:at], token[at:]) for token in vocabulary for at in range(1, len(token)))
        merges = [cut for cut in cuts if cut[0] in vocabulary and cut[1] in vocabulary]
        byte_level = {"type": "ByteLevel", "add_prefix_space": False, "trim_offsets": False}
        model = {"type": "BPE", "vocab": vocabulary, "merges": merges}
        return json.dumps(
            {"version": "1.0", "added_tokens": [], "pre_tokenizer": byte_level, "model": model}
        )


type Tokenizer = Whitespace | Characters | TokenizerFile
_SIMPLE: dict[str, Tokenizer] = {"whitespace": Whitespace(), "characters": Characters()}


def library_versions(tokenizer: Tokenizer | UntrainedBpe) -> dict[str, str]:
    """Of the libraries that decide where this tokeniser cuts."""
    libraries = {TokenizerFile: ["tokenizers"], UntrainedBpe: ["tokenizers", "rustbpe"]}
    return {name: version(name) for name in libraries.get(type(tokenizer), [])}


def find_tokenizer(name: Any) -> Tokenizer | UntrainedBpe:
    """The tokeniser for "whitespace", "characters", "bpe:SIZE", a .json file or a Hub model."""
    text = str(name)
    if text.lower().endswith(".json"):
        if not (path := Path(name).expanduser().absolute()).is_file():
            raise RfcubeError(f"tokenizer: there is no file {path}")
        return TokenizerFile.at(path)
    if text.lower() in _SIMPLE:
        return _SIMPLE[text.lower()]
    if size := re.fullmatch(r"bpe:\s*([0-9][0-9_]*(?:e[0-9])?)", text.lower()):
        return UntrainedBpe(whole_number("the size of a BPE", float(size[1]), 256, 2**20))
    if model := HUB_MODEL.fullmatch(text):
        path = download(model[1], "tokenizer.json", model[2] or "main", "model")
        return TokenizerFile.at(path, commit_of(path, "tokenizer.json"))
    known = [*_SIMPLE, "bpe:8192", "openai-community/gpt2", "tokenizer.json"]
    raise RfcubeError(f"tokenizer: {name!r} is unknown; {nearest(name, known)}")
