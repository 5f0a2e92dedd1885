import textwrap

import pytest

from agent.extract import MAX_REPLY_CHARS, extract, split_reasoning
from tests.agent.extract.samples import CLASS, CODE, DRAFT, KERNEL, USAGE, fenced

FENCES = {
    "plain": fenced(CODE),
    "no label": fenced(CODE, ""),
    "wrong label": fenced(CODE, "cpp"),
    "label with a title": fenced(CODE, ' Python3 title="new.py"'),
    "tildes": f"~~~py\n{CODE}~~~",
    "four backticks": f"````python\n{CODE}````",
    "doubled": f"```markdown\n{fenced(CODE)}```",
    "after a stray one": f"So:\n```\nThat is all.\n\n{fenced(CODE)}",
    "opened after prose": f"Here it is: ```python\n{CODE}```",
    "code on the opening line": f"```python {CODE}```",
    "closed on the last line": f"```python\n{CODE.rstrip()}```",
    "never closed": f"```python\n{CODE}",
    "never closed, then prose": f"```python\n{CODE}\nThis fuses it all.",
    "never opened": f"{CODE}```\nDone.",
    "none": CODE,
    "none, among prose": f"Here's my answer.\n\n{CODE}\n**Why** it's fast:\n- one pass",
    "html": f"<code>\n{CODE}</code>",
    "in a list": "1. Save this:\n" + textwrap.indent(fenced(CODE), "   "),
    "windows": "\ufeff" + fenced(CODE).replace("\n", "\r\n"),
}

BLOCKS = {
    "usage after": f"{fenced(CODE)}Use it so:\n{fenced(USAGE)}",
    "usage before": f"You will be able to run\n{fenced(USAGE)}with\n{fenced(CODE)}",
    "other languages": fenced("pip install ninja\n", "sh") + fenced(CODE) + fenced("f();\n", "c"),
    "draft first": f"{fenced(DRAFT)}Wait, that triples.\n{fenced(CODE)}",
    "broken draft first": fenced(DRAFT.replace('"""\next', "\next")) + fenced(CODE),
    "split": f"The kernel:\n{fenced(KERNEL)}The module:\n{fenced(CLASS)}{fenced(USAGE)}",
    "split after a draft": fenced(DRAFT) + fenced(KERNEL) + fenced(CLASS),
    "split, class first": fenced(CLASS) + fenced(KERNEL) + fenced(USAGE),
    "outline after": fenced(CODE) + fenced(CLASS.replace("super().__init__()", "...")),
    "excerpt after": fenced(CODE) + fenced("class ModelNew:\n    def forward(s, x): return x\n"),
    "cut-off rewrite after": fenced(CODE) + "Better:\n```python\n" + DRAFT[:-30],
}

REASONING = {
    "closed": f"<think>\n{fenced(DRAFT)}</think>\n{fenced(CODE)}",
    "with an open fence": f"<think>\n```python\n{DRAFT[:150]}\n</think>\n{fenced(CODE)}",
    "unopened": f"Try\n{fenced(DRAFT)}No.</think>{fenced(CODE)}",
    "unclosed": f"<think>\n{fenced(DRAFT)}So the answer is\n{fenced(CODE)}",
    "after the answer": f"{fenced(CODE)}<think>\nOr:\n{fenced(DRAFT)}</think>",
    "stray closer": f"<think>Hm.</think>{fenced(CODE)}</think>",
    "gemma": f'{DRAFT[:150]} # or "so<channel|>{CODE}',
    "gemma, starting over": f"{fenced(CODE)}Once more.<channel|>```python\n{DRAFT[:-30]}",
    "gpt-oss": f"<|channel|>analysis<|message|>{DRAFT}<|channel|>final<|message|>{fenced(CODE)}",
}


@pytest.mark.parametrize("finish_reason", ["stop", None])
@pytest.mark.parametrize("name", [*FENCES, *BLOCKS, *REASONING])
def test_the_final_code_and_nothing_else_is_found(name, finish_reason):
    assert extract((FENCES | BLOCKS | REASONING)[name], finish_reason).code == CODE


@pytest.mark.parametrize(
    "extra",
    [
        '"""Use it so:\n```python\nModelNew()(x)\n```\n"""\n',
        'FENCE = "```"\n',
        "# Wrap it in ```\n",
        'TAGS = ("<think>", "</think>")\n',
        "# Nothing follows </think>\n",
        'PATTERN = "\\d"\n',
    ],
)
@pytest.mark.filterwarnings("error")
def test_fences_and_tags_inside_the_code_are_code(extra):
    code = f"{KERNEL}{extra}\n{CLASS}"
    assert extract(f"Here:\n{fenced(code)}Done.").code == code


@pytest.mark.parametrize(
    "code",
    [
        CODE.replace("ext = ", "// Build it\next = "),
        CODE.replace("twice(x)", "twice(x"),
        CODE.replace('"""\next', "\next"),
        CODE.replace("ext =", "\0ext ="),
        CLASS,
        KERNEL + "class ModelNew(nn.ReLU):\n    pass\n",
        CODE.replace("ModelNew", "Fused") + "ModelNew = Fused\n",
    ],
)
def test_whether_a_whole_class_works_is_left_to_the_judge(code):
    assert extract(f"{fenced(code)}That is it.", "stop").code == code


@pytest.mark.parametrize(
    "blocks",
    [
        (KERNEL, "SOURCE += '//'\nfast = load_inline(SOURCE)\n", CLASS.replace("ext.", "fast.")),
        (KERNEL, "import torch\nfrom torch import nn\n" + CLASS.replace("ext.", "torch.ops.a.")),
        (KERNEL.replace("ext = ", "ext = = "), "from torch import nn\n" + CLASS),
        (KERNEL, CLASS.replace("(self):", "(self)")),
    ],
)
def test_blocks_that_depend_on_each_other_are_joined(blocks):
    assert extract("Next:\n".join(map(fenced, blocks))).code == "\n\n".join(blocks)


def test_a_name_that_only_get_inputs_lacks_does_not_bring_in_a_draft():
    code = f"{CODE}\ndef get_inputs():\n    return [torch.rand(size)]\n"
    assert extract(fenced(f"{DRAFT}size = 3\n") + fenced(code)).code == code


def test_a_cut_after_the_class_loses_only_what_follows_it():
    assert extract(f"```python\n{CODE}\ndef get_inputs():\n    return [tor", "length").code == CODE
    assert extract(f"{fenced(CODE)}It is fast bec", "length").code == CODE


@pytest.mark.parametrize(
    ("reply", "finish_reason", "reason"),
    [
        ("", "stop", "no answer"),
        ("", "length", "cut off"),
        ("I cannot.", "content_filter", "content filter"),
        ("The third one (it starts with class ModelNew...) is wrong.", None, "no class"),
        ("x = 1\nclass ModelNew is what you asked for", None, "no class"),
        ("Of the two, the first wins.\n```\n<think>\nOr not?\n</think>\nYes.", None, "no class"),
        (fenced(KERNEL) + fenced(USAGE), "stop", "no class"),
        (fenced(CODE.replace("ModelNew", "Model")), "stop", "no class"),
        (fenced(f"# class ModelNew(nn.Module):\n{KERNEL}"), "stop", "no class"),
        (fenced("class ModelNew(nn.Module):\n    pass\n"), "stop", "fragment"),
        (fenced("class ModelNew(nn.Module):\n    # as before\n"), "stop", "fragment"),
        (fenced(CODE.replace("return ext.twice(x)", "...")), "stop", "fragment"),
        (f"```python\n{CODE[:-3]}", None, "cut off"),
        (f"```python\n{CODE.replace('return ', 'y = ')}", None, "cut off"),
        (f"```python\n{CODE[:-4]}", "length", "cut off"),
        (f"```python\n{CODE[:-4]}", "deadline", "cut off"),
        (f"```python\n{CODE.replace('ext.twice', 'run')}def run(x):\n    re", "length", "cut off"),
        (f"<think>\n{fenced(DRAFT)}No, wait", "length", "cut off"),
        (f"<think>\n{fenced(DRAFT)}</think>\nIt cannot be done.", "stop", "only in the reply's"),
        pytest.param(fenced(CODE) + " " * MAX_REPLY_CHARS, "stop", "limit", id="too long"),
    ],
)
def test_a_reply_with_no_whole_class_says_why(reply, finish_reason, reason):
    extraction = extract(reply, finish_reason)
    assert extraction.code is None
    assert reason in extraction.reason


@pytest.mark.parametrize(
    ("content", "answer", "reasoning"),
    [
        (" Plain. ", " Plain. ", None),
        ("<think>\nHm.\n</think>\n\nYes.", "Yes.", "Hm."),
        ("<think>\n\n</think>\n\nYes.", "Yes.", None),
        ("Hm.\n</think>\nYes.", "Yes.", "Hm."),
        ("<think>Hm, and", "", "Hm, and"),
        ("[THINK]Hm.[/THINK]Yes.", "Yes.", "Hm."),
        ("<|channel>thought\nHm.<channel|>Yes.", "Yes.", "Hm."),
        ("<think>One.</think>Yes.\n<think>Two.</think>", "Yes.", "One.\n\nTwo."),
        ("Use `<think>` and `</think>`.", "Use `<think>` and `</think>`.", None),
    ],
)
def test_reasoning_is_split_from_the_answer(content, answer, reasoning):
    assert split_reasoning(content) == (answer, reasoning)
