"""The `sft` and `dpo` formats."""

import json

import pytest

from agent.answerers.exchange import Reply
from sandbox.settings import Settings
from sandbox.verdict import Rematch
from tests.agent.scripted_judges import kernel, reply
from tests.agent.stored_runs import draft, finished, follow_up, save, timed
from tests.agent.stories import tried


@pytest.fixture
def rows(agent):
    def of(form, *arguments):
        lines = agent("export", "--format", form, *arguments).stdout.splitlines()
        return [json.loads(line) for line in lines]

    return of


def turns(messages):
    return [(each["role"], each["content"]) for each in messages]


def pairs(found):
    return [(row["attempt"], row["rejected_attempt"]) for row in found]


def repaired():
    return finished(
        tried(1, "mismatch", strategy_line="Try algebra."),
        timed(2, 2.0, parent=1, messages=follow_up("It is wrong."), strategy_line="Mend it."),
    )


def test_sft_pairs_the_first_prompt_with_the_winning_answer(rows):
    save(finished(timed(1, 2.0, strategy_line="Try algebra."), timed(1, 3.0)))
    [row] = rows("sft")
    assert turns(row["messages"]) == [("user", "Go."), ("assistant", reply(2.0))]


def test_a_later_answer_loses_its_words_about_a_file_that_is_not_shown(rows):
    save(repaired())
    [row] = rows("sft")
    assert turns(row["messages"]) == [
        ("user", "Go."),
        ("assistant", f"```python\n{kernel(2.0)}```"),
    ]


def test_the_whole_path_holds_every_turn_as_it_was_sent(rows):
    save(repaired())
    [row] = rows("sft", "--whole-path")
    assert turns(row["messages"]) == [
        ("user", "Go.\n\nTry algebra."),
        ("assistant", reply(1.0, "mismatch")),
        ("user", "It is wrong.\n\nMend it."),
        ("assistant", reply(2.0)),
    ]


@pytest.mark.parametrize(
    "answer",
    [Reply(content=reply(2.0), reasoning="Hm."), Reply(content=f"<think>Hm.</think>{reply(2.0)}")],
)
def test_reasoning_is_kept_only_when_asked_for(rows, answer):
    save(finished(timed(1, 2.0, reply=answer)))
    assert rows("sft")[0]["messages"][1]["content"] == reply(2.0)
    kept = rows("sft", "--reasoning")[0]["messages"][1]["content"]
    assert kept == f"<think>\nHm.\n</think>\n\n{reply(2.0)}"


def test_an_answer_holds_the_very_code_that_was_judged(rows):
    save(finished(timed(1, 2.0, reply=Reply(content="My plan.\n\n```python\nin = parts\n```"))))
    assert rows("sft")[0]["messages"][1]["content"] == reply(2.0)


def test_drafts_stay_out_unless_asked_for(rows):
    improved = timed(1, 2.0, parent=1, messages=follow_up("Beat it."))
    save(
        finished(
            draft(1.0), draft(5.0), improved, tried(1, "timeout", 1, messages=improved.messages)
        )
    )
    [row] = rows("sft", "--whole-path")
    assert (row["attempt"], len(row["messages"])) == (3, 2)
    assert pairs(rows("dpo")) == [(3, 4)]

    [row] = rows("sft", "--drafts")
    assert row["origin"] == "draft"
    assert "def get_inputs" in row["messages"][0]["content"]
    assert pairs(rows("dpo", "--drafts")) == [(1, 2), (3, 4)]


def test_a_file_is_no_answer_to_a_prompt(agent):
    save(finished(timed(0, 1.0, origin="file", messages=(), reply=None)))
    assert "Nothing was written" in agent("export", "--format", "sft", status=1).stderr


def test_dpo_shares_the_prompt_without_the_strategy_line(rows):
    save(finished(tried(1, "mismatch", strategy_line="A."), timed(1, 2.0, strategy_line="B.")))
    [row] = rows("dpo")
    assert turns(row["prompt"]) == [("user", "Go.")]
    assert turns(row["chosen"]) == [("assistant", reply(2.0))]
    assert turns(row["rejected"]) == [("assistant", reply(1.0, "mismatch"))]
    assert row["rejected_status"] == "mismatch"


def test_dpo_takes_only_differences_that_are_real(rows):
    lost = Rematch(champion_ms=2, challenger_ms=2, challenger_wins=False, text="")
    save(
        finished(
            timed(1, 2.0, rival=6, rematch=lost),
            timed(1, 2.03),
            timed(1, 3.0, spread=1.5),
            tried(1, 3.1),
            timed(1, 2.5),
            timed(1, 2.6),
            tried(1, "no_code", reply=Reply(content="")),
            tried(1, "no_kernel"),
        )
    )
    assert pairs(rows("dpo")) == [(1, 5), (1, 8)]


def test_dpo_never_pairs_across_rounds_parents_or_prompts(agent):
    save(
        finished(
            timed(1, 2.0),
            tried(2, "mismatch"),
            timed(3, 1.5, parent=1),
            tried(3, "mismatch", parent=2),
            tried(3, "mismatch", parent=1, messages=follow_up("In short.")),
        )
    )
    assert agent("export", "--format", "dpo", status=1).stdout == ""


def test_a_replay_on_another_card_adds_no_rows(rows):
    save(*(finished(timed(1, 2.0), tried(1, "mismatch"), card=card) for card in "AB"))
    assert (len(rows("sft")), len(rows("dpo")), len(rows("kernels"))) == (1, 1, 2)


def test_verify_drops_a_pair_whose_loser_now_holds(rows):
    unlucky = tried(1, "timeout", code=kernel(2.1))
    save(finished(timed(1, 2.0), unlucky, tried(1, "mismatch"), settings=Settings()))
    assert pairs(rows("dpo")) == [(1, 2), (1, 3)]
    assert pairs(rows("dpo", "--verify")) == [(1, 3)]
