"""One page that needs no network.

The overview is plain HTML. Each run is packed on its own, and unpacked when it is opened, so a
page of hundreds of problems loads as fast as a page of one.
"""

import base64
import gzip
import hashlib
import json
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import jinja2
from markupsafe import Markup

from agent.display.attempts import name_of, speed
from agent.display.runs import spent
from agent.extract import split_reasoning
from agent.plural import counted
from agent.rejudge import change
from agent.report.details import details, diff
from agent.report.digest import Digest
from agent.report.overview import overview
from agent.report.table import measures
from agent.store.records import Transcript
from agent.text import figure, one_line, printable, size

FILES = Path(__file__).parent / "page"
STYLES = ("base.css", "charts.css", "run.css")
SCRIPTS = ("highlight.js", "page.js")


def page(digests: Sequence[Digest], transcripts: Iterable[Transcript]) -> Iterator[str]:
    """In pieces, with one run in memory at a time."""
    environment = _environment()
    script = _joined(SCRIPTS)
    return environment.get_template("page.html.j2").generate(
        overview(digests),
        style=_joined(STYLES),
        script=script,
        script_hash=_base64(hashlib.sha256(script.encode()).digest()),
        packs=((each.run.id, _pack(each, environment)) for each in transcripts),
    )


def _pack(transcript: Transcript, environment: jinja2.Environment) -> Markup:
    """Long texts travel beside the markup, once each, and go in as text when they are shown."""
    texts: dict[str, int] = {}

    def keep(text: str) -> int:
        return texts.setdefault(printable(text), len(texts))

    markup = environment.get_template("run.html.j2").render(details(transcript), keep=keep)
    packed = json.dumps({"html": markup, "texts": list(texts)}, ensure_ascii=False)
    return _base64(gzip.compress(packed.encode(), compresslevel=6, mtime=0))


def _base64(data: bytes) -> Markup:
    return Markup(base64.b64encode(data).decode())


def _joined(names: Sequence[str]) -> Markup:
    return Markup("\n".join((FILES / name).read_text(encoding="utf-8") for name in names))


def _as_text(value: object) -> object:
    is_foreign = isinstance(value, str) and not isinstance(value, Markup)
    return printable(str(value)) if is_foreign else value


def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(FILES),
        autoescape=True,
        finalize=_as_text,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters.update(
        change=change,
        counted=counted,
        figure=figure,
        name_of=name_of,
        one_line=one_line,
        size=size,
        speed=speed,
        split_reasoning=split_reasoning,
        times=lambda speedup: f"{figure(speedup)}\N{MULTIPLICATION SIGN}",
    )
    environment.globals.update(diff=diff, measures=measures, spent=spent)
    return environment
