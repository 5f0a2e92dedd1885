"""Picks the reply's last whole `ModelNew`, with the other blocks that it needs."""

import ast
import re

from agent import syntax
from agent.extract.assembly import assemble
from agent.extract.blocks import Block, find_blocks
from agent.extract.reasoning import separate, without_stray_tokens
from sandbox.record import Record

MAX_REPLY_CHARS = 2_000_000
_MOST_ATTEMPTS = 50
_MOST_STATEMENTS_LOST = 50

_CUT_OFF = "the reply was cut off before its ModelNew was whole"
_FRAGMENT = "the reply holds only a fragment of ModelNew"

_DEFINITION = re.compile(r"^[ \t]*class +ModelNew *([(:]|$)|^ModelNew *=", re.MULTILINE)
_PLAIN_MODULE = re.compile(
    r"\s*class +ModelNew *(\((torch\.)?(nn\.)?Module\))? *(:|\(?[\w.]*\s*\Z)"
)
_FORWARD = re.compile(r"\bdef +(forward|__call__)\b|\bforward *=")
_ELISION = re.compile(r"^[ \t]+(\.\.\.|…)[ \t]*(#.*)?$", re.MULTILINE)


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
    answer, thoughts, unclosed = separate(without_stray_tokens(content))
    if not truncated:
        # The model may have gone on to its answer without closing its reasoning.
        answer = f"{answer}\n{unclosed}"
    blocks = list(find_blocks(answer)) if "ModelNew" in answer else []
    attempts = [index for index, block in enumerate(blocks) if _defines_model(block)]
    for index in reversed(attempts[-_MOST_ATTEMPTS:]):
        if not _is_excerpt(blocks[index], blocks[attempts[0]]) and (
            code := _whole(blocks, index, truncated)
        ):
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
    if "ModelNew" not in block.text:
        return False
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
    if not _defines_model(block) or _is_fragment(block):
        return None
    code = assemble(blocks, index)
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
    # Some of those lines may be inside a string.
    for start in reversed(starts[-_MOST_STATEMENTS_LOST:]):
        shorter = Block(block.text[:start].rstrip() + "\n", open_ended=False)
        if shorter.valid:
            return shorter
    return Block("", open_ended=False)


def _is_excerpt(block: Block, first: Block) -> bool:
    """Whether it quotes a part of the first `ModelNew`, to explain it."""
    has_less = "__init__" in _model_text(first) and "__init__" not in _model_text(block)
    return has_less and "import " not in block.text


def _is_fragment(block: Block) -> bool:
    model = _model_text(block)
    may_inherit = block.valid and not _PLAIN_MODULE.match(model)
    return not (may_inherit or _FORWARD.search(model)) or _is_elided(block)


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
