"""Files on the Hugging Face Hub."""

import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path

from rfcube.errors import RfcubeError

HUB_PREFIX = "hf://"
HUB_MODEL = re.compile(r"([\w.-]+/[\w.-]+)(?:@(.+))?")  # and a revision
WIKITEXT_2 = (
    "hf://datasets/Salesforce/wikitext@b08601e04326c79dfdd32d625aee71d232d685c3"
    "/wikitext-2-v1/train-00000-of-00001.parquet"
)
OPENWEBTEXT2 = "hf://datasets/segyges/OpenWebText2@main/openwebtext2.jsonl.zst.tar"
# No commit of that copy is on record, so the size of the original release pins it.
PINNED_SIZES = {OPENWEBTEXT2: 29_344_276_480}
_DATASET_FILE = re.compile(r"hf://datasets/([^/@]+/[^/@]+)@(\w+)/(.+)")


def download(repo: str, file: str, revision: str, kind: str) -> Path:
    """The local copy of a file. One already in the Hub's cache is used with no request."""
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import GatedRepoError, RepositoryNotFoundError

    with suppress(OSError, ValueError):
        local = hf_hub_download(
            repo, file, repo_type=kind, revision=revision, local_files_only=True
        )
        return Path(local)
    try:
        return Path(hf_hub_download(repo, file, repo_type=kind, revision=revision))
    except Exception as error:  # the HTTP client's own errors come through too
        reason = str(error).strip().splitlines()[0] if str(error) else type(error).__name__
        log_in = "log in with `hf auth login`, or set HF_TOKEN"
        cure = "check the name and the connection, or give a local file"
        if isinstance(error, GatedRepoError):
            cure = f"it is gated, so accept its terms on the Hub and {log_in}"
        elif isinstance(error, RepositoryNotFoundError):
            cure = f"check the name; if it is private, {log_in}"
        raise RfcubeError(
            f"cannot download {file} of {repo} from the Hugging Face Hub ({reason}); {cure}"
        ) from None


def commit_of(copy: Path, file: str) -> str:
    """The commit that a downloaded file is from: the Hub's cache has a folder for each."""
    return copy.parents[file.count("/")].name


def dataset_commits(names: Iterable[object]) -> dict[str, str]:
    """The commit of each data set that is named by hf://."""
    found = (_DATASET_FILE.fullmatch(str(name)) for name in names)
    return {m[1]: commit_of(dataset_file(m[0]), m[3]) for m in found if m}


def dataset_file(name: str) -> Path:
    """The local copy of hf://datasets/OWNER/NAME@COMMIT/FILE."""
    parts = _DATASET_FILE.fullmatch(name)
    if not parts or not (re.fullmatch("[0-9a-f]{40}", parts[2]) or name in PINNED_SIZES):
        raise RfcubeError(
            f"{name}: write hf://datasets/OWNER/NAME@COMMIT/FILE, with the commit's 40 digits, "
            "so that the corpus cannot change"
        )
    path = download(parts[1], parts[3], parts[2], "dataset")
    if (size := path.stat().st_size) != PINNED_SIZES.get(name, size):
        raise RfcubeError(
            f"{path} has {size:,} bytes, but the release has {PINNED_SIZES[name]:,}; "
            "delete it to download it again, or name another copy in `files`"
        )
    return path
