"""The URL of an object store. Settings check it without loading obstore."""

from pathlib import Path
from urllib.parse import urlsplit

_SCHEMES = ("s3", "gs", "az", "file")


def as_url(text: str) -> str:
    """Raises `ValueError`."""
    if text and "://" not in text:
        return Path(text).absolute().as_uri()
    if text and urlsplit(text).scheme not in _SCHEMES:
        raise ValueError("it is a folder, or begins with s3://, gs:// or az://")
    return text.rstrip("/")
