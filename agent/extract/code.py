"""Picks the reply's last whole `ModelNew`, with the other blocks that it needs."""

import ast
import re

from agent import syntax
from agent.extract.blocks import Block, find_blocks
from agent.extract.reasoning import separate
from sandbox.record import Record

MAX_REPLY_CHARS = 2_000_000
MAX_BLOCKS = 200

_CUT_OFF = "the reply was cut off before its ModelNew was whole"
_FRAGMENT = "the reply holds only a fragment of ModelNew"

_DEFINITION = re.compile(r"^[ \t]*class +ModelNew\b|^ModelNew *=", re.MULTILINE)
_PLAIN_MODULE = re.compile(
    r"\s*class +ModelNew *(\((torch\.)?(nn\.)?Module\))? *(:|\(?[\w.]*\s*\Z)"
)
_FORWARD = re.compile(r"\bdef +(forward|__call__)\b|\bforward *=")
_ELISION = re.compile(r"^[ \t]+(\.\.\.|…)[ \t]*(#.*)?$", re.MULTILINE)
_REGISTERS_OPERATOR = re.compile(r"\bload_inline\(|\btorch\.library\b")


class Extraction(Record):
    code: str | None = None
    reason: str = ""
    """Why there is no code."""


def extract(content: str, finish_reason: str | None = None) -> Extraction:
    """A whole `ModelNew` with a syntax error is code: the judge will report the error."""
    if len(content) > MAX_REPLY_CHARS:
        return Extraction(reason=f"the reply is over the limit of {MAX_REPLY_CHARS:,} characters")
    content = content.removeprefix("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
    truncated = finish_reason in ("length", "deadline", "content_filter")
    answer, thoughts, unclosed = separate(content)
    if not truncated:
        # The model may have gone on to its answer without closing its reasoning.
        answer = f"{answer}\n{unclosed}"
    blocks = list(find_blocks(answer))[-MAX_BLOCKS:]
    attempts = [index for index, block in enumerate(blocks) if _defines_model(block)]
    for index in reversed(attempts):
        if code := _whole(blocks, index, truncated):
            return Extraction(code=code)
    if finish_reason == "content_filter":
        reason = "the reply was stopped by the service's content filter"
    elif truncated or (attempts and blocks[attempts[-1]].open_ended):
        reason = _CUT_OFF
    elif attempts:
        reason = _FRAGMENT
    elif any(map(_DEFINITION.search, thoughts)):
        reason = "ModelNew is only in the reply's reasoning, not in its answer"
    elif not answer.strip():
        reason = "the reply holds no answer"
    else:
        reason = "the reply defines no class named ModelNew"
    return Extraction(reason=reason)


def _defines_model(block: Block) -> bool:
    if isinstance(block.parsed, SyntaxError):
        return bool(_DEFINITION.search(block.text))
    return any(
        "ModelNew" in syntax.assigned_names(statement)
        or (isinstance(statement, ast.ClassDef) and statement.name == "ModelNew")
        for statement in syntax.statements(block.parsed)
    )


def _whole(blocks: list[Block], index: int, truncated: bool) -> str | None:
    block = blocks[index]
    was_cut = block.open_ended and (truncated or _stops_short(block))
    if was_cut:
        block = _without_last_statement(block)
        blocks = [*blocks[:index], block]
    if not _defines_model(block) or _is_fragment(block, blocks[:index]):
        return None
    code = _assemble(blocks, index)
    # What was lost may be a function that ModelNew calls.
    if was_cut and (not Block(code, open_ended=False).valid or syntax.undefined_names(code)):
        return None
    return code


def _model_text(block: Block) -> str:
    """From the last definition of `ModelNew` on."""
    starts = [match.start() for match in _DEFINITION.finditer(block.text)]
    return block.text[starts[-1] if starts else 0 :]


def _stops_short(block: Block) -> bool:
    """For servers and files that do not say why the reply ended."""
    model = _model_text(block)
    if _PLAIN_MODULE.match(model):
        forward = _FORWARD.search(model)
        if not forward or not re.search(r"\breturn +\S", model[forward.start() :]):
            return True
    error = block.parsed
    return isinstance(error, SyntaxError) and (
        error.lineno == block.text.count("\n")
        or "never closed" in error.msg
        or "unterminated triple" in error.msg
    )


def _without_last_statement(block: Block) -> Block:
    starts = [match.start() for match in re.finditer(r"^[\w@]", block.text, re.MULTILINE)]
    return Block(block.text[: starts[-1] if starts else 0].rstrip() + "\n", open_ended=False)


def _is_fragment(block: Block, earlier: list[Block]) -> bool:
    model = _model_text(block)
    if _PLAIN_MODULE.match(model) and not _FORWARD.search(model):
        return True
    if _is_elided(block):
        return True
    # Quoted from the code above, to explain it.
    return (
        "__init__" not in model
        and "import " not in block.text
        and any(_defines_model(each) and "__init__" in _model_text(each) for each in earlier)
    )


def _is_elided(block: Block) -> bool:
    if isinstance(block.parsed, SyntaxError):
        return bool(_ELISION.search(_model_text(block)))
    classes = [
        statement
        for statement in syntax.statements(block.parsed)
        if isinstance(statement, ast.ClassDef) and statement.name == "ModelNew"
    ]
    return bool(classes) and any(map(_is_placeholder, syntax.statements(classes[-1], nested=True)))


def _is_placeholder(statement: ast.stmt) -> bool:
    match statement:
        case ast.Expr(value=ast.Constant(value=value)):
            return value is Ellipsis
        case ast.FunctionDef(name="forward", body=[ast.Pass()]):
            return True
    return False


def _assemble(blocks: list[Block], index: int) -> str:
    """Drafts and usage examples stay out, since nothing needs a name from them."""
    chosen = {index}
    waiting = [index]
    provided = [_provides(block) for block in blocks]
    while waiting:
        user = waiting.pop()
        nearest_first = [*range(user - 1, -1, -1), *range(user + 1, len(blocks))]
        for name in _needs(blocks[user]):
            provider = next((i for i in nearest_first if name in provided[i]), None)
            if provider is not None and provider not in chosen:
                chosen.add(provider)
                waiting.append(provider)
    return "\n\n".join(blocks[i].text for i in sorted(chosen))


def _needs(block: Block) -> set[str]:
    if not block.valid:
        return set()
    names = syntax.undefined_names(block.text)
    if "torch.ops." in block.text and not _REGISTERS_OPERATOR.search(block.text):
        names.add("torch.ops")
    return names


def _provides(block: Block) -> set[str]:
    if isinstance(block.parsed, SyntaxError):
        return set()
    names = syntax.defined_names(block.parsed)
    return names | {"torch.ops"} if _REGISTERS_OPERATOR.search(block.text) else names
