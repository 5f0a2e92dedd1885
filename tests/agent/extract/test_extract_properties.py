from hypothesis import given, settings
from hypothesis import strategies as st

from agent.extract import extract, split_reasoning
from tests.agent.extract.samples import CLASS, CODE, DRAFT, KERNEL, USAGE, fenced

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)


def joined(parts, separator="\n"):
    return st.lists(parts, max_size=8).map(separator.join)


prose = joined(
    st.text(st.characters(exclude_characters="\r", codec="utf-8"), max_size=30).map("Note ".__add__)
    | st.sampled_from(["```", "## Plan", "It's `ModelNew`.", 'Say """', "x = 1", fenced(USAGE)])
)
debris = joined(
    st.text(max_size=5)
    | st.sampled_from(
        ["```", "```python\n", "\n", '"""', "(", "#", "\0", "\ud800", "    ", "<think>", "</think>"]
    )
    | st.sampled_from(["class ModelNew(", "ModelNew = ", CLASS, KERNEL, "<channel|>"]),
    "",
)
finish_reasons = st.sampled_from([None, "stop", "length"])


@seeded
@given(prose, prose, st.sampled_from(["python", "py", "", "cuda"]), finish_reasons)
def test_what_surrounds_a_fenced_answer_does_not_change_it(before, after, label, finish_reason):
    assert extract(f"{before}\n{fenced(CODE, label)}{after}", finish_reason).code == CODE


@seeded
@given(prose, st.sampled_from(["<think>", ""]), st.integers(0, len(DRAFT)))
def test_a_draft_in_the_reasoning_is_never_the_answer(thought, opener, length):
    reasoning = f"{opener}{thought}\n```python\n{DRAFT[:length]}\n</think>\n"
    assert extract(reasoning + fenced(CODE), "stop").code == CODE
    assert extract(reasoning + "I give up.", "stop").code is None


def test_a_cut_at_any_place_gives_the_whole_class_or_nothing():
    reply = f"Plan.\n{fenced(CODE)}Use:\n{fenced(USAGE)}"
    closed = reply.index("```\nUse") + 3
    for length in range(len(reply)):
        code = extract(reply[:length], "length").code
        assert code == CODE or (code is None and length < closed)


@seeded
@given(debris, finish_reasons)
def test_any_text_gives_either_code_or_a_reason(text, finish_reason):
    extraction = extract(text, finish_reason)
    assert (extraction.code is None) == bool(extraction.reason)
    assert extraction.code is None or "ModelNew" in extraction.code
    answer, reasoning = split_reasoning(text)
    assert len(answer) <= len(text)
    assert reasoning is None or reasoning.strip()
