"""A Python file as text, however an editor saved it."""

import ast
import codecs
import re
from pathlib import Path

from agent import syntax
from sandbox.errors import ProblemError

MAX_FILE_BYTES = 1_000_000

# UTF-32's marks begin with UTF-16's, so they come first.
_MARKS = {
    codecs.BOM_UTF8: "utf-8-sig",
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_CODING_LINE = re.compile(
    r"\A(?P<before>(?:[ \t\f]*(?:#[^\r\n]*)?(?:\r\n?|\n))??[ \t\f]*#[^\r\n]*?coding[:=][ \t]*)"
    r"(?P<name>[-\w.]+)",
    re.ASCII,
)


def read_source(path: str | Path) -> str:
    """The text with plain newlines, still valid once it is written out as UTF-8."""
    path = Path(path)
    text = _decode(_read_bytes(path), path)
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    return _CODING_LINE.sub(r"\g<before>utf-8", text)


def parse_source(source: str, path: Path) -> ast.Module:
    try:
        return syntax.parse(source)
    except SyntaxError as error:
        place = f"{path}, line {error.lineno}" if error.lineno else path
        raise ProblemError(f"{place}: not valid Python ({error.msg}). Mend the file.") from None


def _read_bytes(path: Path) -> bytes:
    try:
        with path.open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
    except FileNotFoundError:
        raise ProblemError(f"{path} does not exist. Check the path.") from None
    except IsADirectoryError:
        raise ProblemError(f"{path} is a folder. Name a Python file.") from None
    except OSError as error:
        raise ProblemError(f"{path} cannot be read: {error.strerror}.") from None
    if len(data) > MAX_FILE_BYTES:
        raise ProblemError(
            f"{path} is too large: the limit is {MAX_FILE_BYTES:,} bytes. "
            "Generate large data in code."
        )
    return data


def _decode(data: bytes, path: Path) -> str:
    encoding = _encoding_of(data)
    binary = ProblemError(f"{path} is a binary file. Name a Python source file, saved as UTF-8.")
    try:
        text = data.decode(encoding)
    except LookupError:
        raise ProblemError(
            f"{path} declares the unknown encoding {encoding!r}. Mend its coding line."
        ) from None
    except UnicodeError as error:
        if b"\0" in data:
            raise binary from None
        line = data.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise ProblemError(
            f"{path}, line {line}: not {encoding} text. "
            "Save the file as UTF-8, or name its encoding in a `# coding:` line."
        ) from None
    if "\0" in text:
        raise binary
    return text


def _encoding_of(data: bytes) -> str:
    for mark, encoding in _MARKS.items():
        if data.startswith(mark):
            return encoding
    declared = _CODING_LINE.match(data.decode("latin-1"))
    # Emacs adds the kind of newline to the name.
    return re.sub(r"-(unix|dos|mac)$", "", declared["name"]) if declared else "utf-8"
