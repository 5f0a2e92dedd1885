"""Reasoning that a server left inside the reply."""

import re

_OPENER = r"<think(?:ing)?>|\[THINK\]|<\|channel>thought|<\|channel\|>analysis<\|message\|>"
_CLOSER = r"</think(?:ing)?>|\[/THINK\]"
# Gemma's and gpt-oss's closers are special tokens, which no code or prose holds.
_TOKEN = r"<channel\|>|(?:<\|end\|><\|start\|>assistant)?<\|channel\|>final<\|message\|>"
# An opener begins its line. A closer between quotes is being talked about.
_TAG = re.compile(
    rf"^[ \t]*(?P<opener>{_OPENER})|(?P<token>{_TOKEN})"
    rf"|(?<![`'\"])(?:{_CLOSER})|(?:{_CLOSER})(?![`'\"](?!`))",
    re.MULTILINE,
)
_IN_CODE = re.compile(r"[ \t]*(#|//)|.*[(=] ?[rf]?(\"[^\"]*|'[^']*)$|.*\S  # ")


def split_reasoning(content: str) -> tuple[str, str | None]:
    """The answer, and the reasoning if there is any.

    A chat template may have written the opening tag, and a cut-off reply has no closing one.
    """
    answer, thoughts, unclosed = separate(content)
    return answer, "\n\n".join(filter(None, [*thoughts, unclosed])) or None


def without_stray_tokens(content: str) -> str:
    """Gemma also writes its closer with no opener, to start over. What came before may be whole."""
    if "<|channel>thought" in content:
        return content
    return content.replace("<channel|>", "\n```text\n")


def separate(content: str) -> tuple[str, list[str], str]:
    """The answer, the closed stretches of reasoning, and a last one that was left open."""
    answers: list[str] = []
    thoughts: list[str] = []
    position, inside = 0, False
    for tag in _TAG.finditer(content):
        before = content[position : tag.start()]
        if tag["opener"]:
            (thoughts if inside else answers).append(before)
        elif inside or tag["token"]:
            thoughts.append(before)
        elif _IN_CODE.match(before[-200:].rpartition("\n")[2]):
            continue
        else:
            # Only the first closer can belong to a tag in the prompt; a later one is a stray.
            (answers if position else thoughts).append(before)
        position, inside = tag.end(), bool(tag["opener"])
    if not position:
        return content, [], ""
    rest = content[position:]
    answer = "\n".join(answers if inside else [*answers, rest])
    return answer.strip(), [text.strip() for text in thoughts], rest.strip() if inside else ""
