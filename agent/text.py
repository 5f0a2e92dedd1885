"""Makes text from a model, a problem or a compiler fit to print and to quote."""

import re

# Control characters but for tab and newline, those that reorder text, and lone surrogates.
UNPRINTABLE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Spells out whatever a terminal would obey."""
    return UNPRINTABLE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str, limit: int = 200) -> str:
    line = " ".join(text.split())
    return line if len(line) <= limit else f"{line[: limit - 3]}..."


def clip(text: str, limit: int) -> str:
    """Keeps the head and the tail."""
    if len(text) <= limit:
        return text
    half = limit // 2
    return f"{text[:half]}\n[... {len(text) - 2 * half} characters ...]\n{text[-half:]}"


def figure(value: float) -> str:
    """Three significant digits, without an exponent for any time or speedup in practice."""
    return f"{value:,.0f}" if value >= 999.5 else f"{value:.3g}"


def size(count: float) -> str:
    for unit, scale in (("GB", 1e9), ("MB", 1e6), ("kB", 1e3)):
        if count >= scale:
            return f"{figure(count / scale)} {unit}"
    return f"{count:.0f} B"


def well_formed(text: str) -> str:
    """Without lone surrogates, which JSON and file names can carry and UTF-8 cannot."""
    return text.encode(errors="replace").decode()
