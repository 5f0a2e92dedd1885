"""Joins code that a reply spread over several blocks."""

import ast
import re

from agent import syntax
from agent.extract.blocks import Block

_REACH = 50
"""How many blocks away a needed name is looked for."""

_OPERATORS = "torch.ops"
"""Stands for what a block registers with PyTorch, which another uses without any name."""
_REGISTERS_OPERATOR = re.compile(r"\bload_inline\(|\btorch\.library\b")
_TOP_LEVEL_NAME = re.compile(r"^(?:def +|class +)?(\w+) *[=(:]", re.MULTILINE)
_NEVER_CALLED = ("get_inputs", "get_init_inputs")


def assemble(blocks: list[Block], index: int) -> str:
    """The block at `index`, after those that it needs a name from.

    Drafts and usage examples stay out, since nothing needs them.
    """
    provided = {
        other: _provides(blocks[other])
        for other in range(max(0, index - _REACH), min(len(blocks), index + _REACH))
        if other < index or "ModelNew" not in blocks[other].text
    }
    chosen, waiting = {index}, [index]
    while waiting:
        user = waiting.pop()
        for name in _needs(blocks[user]):
            providers = [other for other in provided if other != user and name in provided[other]]
            earlier = [other for other in providers if other < user]
            nearest = set(earlier[-1:] or providers[:1]) - chosen
            chosen |= nearest
            waiting += nearest
    return "\n\n".join(blocks[each].text for each in [*sorted(chosen - {index}), index])


def _needs(block: Block) -> set[str]:
    if isinstance(block.parsed, SyntaxError):
        stands_alone = re.search(r"^import ", block.text, re.MULTILINE)
        return set() if stands_alone else set(re.findall(r"(\w+)[.(]", block.text)) - {"ModelNew"}
    names = syntax.undefined_names(block.text)
    if names:
        names &= {
            node.id
            for statement in block.parsed.body
            if not syntax.is_main_guard(statement)
            and getattr(statement, "name", None) not in _NEVER_CALLED
            for node in ast.walk(statement)
            if isinstance(node, ast.Name)
        }
    if f"{_OPERATORS}." in block.text and not _REGISTERS_OPERATOR.search(block.text):
        names.add(_OPERATORS)
    return names


def _provides(block: Block) -> set[str]:
    if isinstance(block.parsed, SyntaxError):
        # With it, the model hears of its syntax error rather than of an undefined name.
        return set(_TOP_LEVEL_NAME.findall(block.text)) if block.fenced else set()
    names = syntax.defined_names(block.parsed)
    return names | {_OPERATORS} if _REGISTERS_OPERATOR.search(block.text) else names
