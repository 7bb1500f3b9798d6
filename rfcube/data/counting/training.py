"""A BPE that is trained on the corpus, and kept in the cache."""

from contextlib import suppress
from pathlib import Path

from rfcube.atomic import replacing
from rfcube.data.counting import storage
from rfcube.data.counting.count import PIECE_BYTES
from rfcube.data.files.formats import batches_of
from rfcube.data.files.locating import Located
from rfcube.data.files.parts import pieces_of
from rfcube.data.files.records import Log, Settings
from rfcube.data.tokenizing import TokenizerFile, UntrainedBpe
from rfcube.data.tokens import texts_of


def trained(
    bpe: UntrainedBpe, files: list[Located], settings: Settings, folder: Path
) -> TokenizerFile:
    """The one in `folder` if it is as it was written. Otherwise it is trained, the same again."""
    path, receipt = folder / "tokenizer.json", folder / "tokenizer.done"
    with suppress(storage.DamagedCacheError, OSError):
        model, (written,) = TokenizerFile.at(path), storage.load(receipt, "facts")
        if model.identity == written["identity"]:
            return model
    pieces = pieces_of(files, settings, PIECE_BYTES, Log())
    batches = (batch for piece in pieces for batch in batches_of(piece, settings, Log()))
    text = bpe.train(text for batch in batches for text in texts_of(batch.load()))
    storage.remove(path)
    with replacing(path) as file:
        file.write(text.encode())
    storage.save(receipt, {"identity": (model := TokenizerFile.at(path)).identity})
    return model
