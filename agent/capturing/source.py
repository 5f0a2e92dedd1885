"""The text of the problem file."""

import importlib.metadata
import json
import sys
import textwrap
from collections.abc import Collection
from itertools import groupby
from pathlib import Path
from types import CodeType

import jinja2
from torch import nn

from agent.capturing import stand_ins
from agent.capturing.calls import Calls
from agent.capturing.classes import Class, Classes
from agent.capturing.layout import listed
from agent.capturing.namespace import Namespace
from agent.capturing.origins import package_of
from agent.capturing.structure import Structure, finishing_touches
from agent.capturing.tables import Tables

_TEMPLATE = Path(__file__).with_name("problem.py.j2")


class Source:
    def __init__(
        self, module: nn.Module, calls: Calls, ran: Collection[CodeType], tables: Tables
    ) -> None:
        libraries = {package_of(base) for part in module.modules() for base in type(part).__mro__}
        wanted = {"forward"}
        # Each pass carries more code, which may read more attributes, which may hold more code.
        while True:
            self._names = names = Namespace(ran, libraries, tables, wanted)
            classes = Classes(module, ran, names)
            base, arguments = Structure(names, classes, tables).call(module)
            self._classes = [*classes.written(), _model(module, base, arguments, calls, names)]
            if names.words <= wanted:
                break
            wanted = wanted | names.words
        self._title, self._inputs = type(module).__name__, list(map(_inputs, calls.arguments))

    def text(self, captured: dict[str, object], imported: Collection[str] = ()) -> str:
        """`imported` is what running it on the captured calls was seen to import."""
        packages = sorted(self._names.packages)
        template: jinja2.Template = jinja2.Template(
            _TEMPLATE.read_text(),
            undefined=jinja2.StrictUndefined,
            trim_blocks=True,
            keep_trailing_newline=True,
        )
        return template.render(
            title=self._title,
            needs=[_pinned(name) for name in packages if name in imported],
            may_need=[_pinned(name) for name in packages if name not in imported],
            imports=sorted(self._names.imports, key=lambda line: (line.startswith("from"), line)),
            captured=json.dumps(captured, ensure_ascii=False),
            definitions=_spaced(self._names.definitions),
            classes=self._classes,
            calls=self._inputs,
        )


def _model(
    module: nn.Module, base: str, arguments: list[str], calls: Calls, names: Namespace
) -> Class:
    touches, members = list(finishing_touches(module)), []
    if forward := calls.forward(names.spell):
        body = textwrap.indent("\n".join(forward.statements), "    ")
        members.append(f"{listed('def forward(', forward.parameters)}:\n{body}")
    return Class("Model", [base], [listed("super().__init__(", arguments), *touches], members)


def _spaced(definitions: list[str]) -> list[str]:
    """Constants in a row make one paragraph."""
    groups = groupby(definitions, lambda text: text.startswith(("def ", "class ", "@")))
    return [("\n\n\n" if is_code else "\n").join(group) for is_code, group in groups]


def _inputs(arguments: dict[str, object]) -> str:
    lines = (f"{stand_ins.argument(value, name)},  # {name}\n" for name, value in arguments.items())
    return f"[\n{textwrap.indent(''.join(lines), '    ')}]"


def _pinned(package: str) -> str:
    try:
        return f"{package}=={importlib.metadata.version(package)}"
    except importlib.metadata.PackageNotFoundError:  # It is installed under another name.
        return f"{package} {getattr(sys.modules[package], '__version__', '')}".strip()
