"""Fills the templates in prompts/, which hold every word that a model reads."""

import re
from collections.abc import Sequence
from pathlib import Path

import jinja2
from jinja2.sandbox import ImmutableSandboxedEnvironment

from agent.answerers.exchange import Message
from agent.errors import InputError
from agent.extract import split_reasoning
from agent.ranking import contenders
from agent.resources import bundled
from agent.store.records import Attempt, Run, Transcript
from agent.text import clip, figure, one_line, size

Messages = tuple[Message, ...]

PLAN_LIMIT = 3000
LEADERS_RECALLED = 3
LATEST_RECALLED = 5
REVIEWED_CODE_LIMIT = 120_000
"""Characters, for all the attempts of one review together."""


class Prompts:
    """For one run. A prompt holds one earlier file at most, so it does not grow with the run."""

    def __init__(self, run: Run) -> None:
        self._environment = _environment(run.search.templates)

    def request(
        self, transcript: Transcript, round_: int, parent: Attempt | None, *, terse: bool = False
    ) -> Messages:
        run = transcript.run
        # A first round thinks afresh, and independent samples all get one prompt.
        informed = round_ > 1 and not run.search.independent
        advice = [each.advice for each in transcript.reviews if each.round == round_ - 1]
        context = {
            "terse": terse,
            "others": _recalled(transcript, round_, [parent] if parent else []) if informed else [],
            "advice": advice[-1] if advice and informed else None,
        }
        if parent is None:
            return (Message(role="user", content=self._render("task", run, **context)),)
        task = self._render("task", run, terse=terse, others=[], advice=None)
        context |= {"parent": parent, "plan": "" if terse else plan(parent)}
        return (
            Message(role="user", content=task),
            Message(role="assistant", content=self._render("answer", run, **context)),
            Message(role="user", content=self._render("feedback", run, **context)),
        )

    def strategy_line(self, run: Run, strategy: str | None) -> str:
        return self._render("strategy", run, strategy=strategy) if strategy else ""

    def review(
        self, transcript: Transcript, attempts: Sequence[Attempt], *, terse: bool = False
    ) -> Messages:
        content = self._render(
            "review",
            transcript.run,
            attempts=attempts,
            others=_recalled(transcript, transcript.last_round + 1, attempts),
            advice=None,
            code_limit=REVIEWED_CODE_LIMIT // len(attempts) // (10 if terse else 1),
            terse=terse,
        )
        return (Message(role="user", content=content),)

    def _render(self, name: str, run: Run, **context: object) -> str:
        try:
            text = self._environment.get_template(f"{name}.j2").render(
                problem=run.problem,
                settings=run.settings,
                search=run.search,
                brief=run.brief,
                **context,
            )
        except (jinja2.TemplateError, ArithmeticError, TypeError, ValueError) as error:
            raise InputError(f"The prompt {name}.j2, or one it includes, fails: {error}") from error
        return text.strip()


def read_templates(folder: Path) -> dict[str, str]:
    """The user's replacements for our templates, and any others that those include."""
    templates = {}
    for path in sorted(folder.rglob("*.j2")):
        try:
            source = path.read_text(encoding="utf-8-sig")
            _environment({}).compile(source)
        except jinja2.TemplateSyntaxError as error:
            raise InputError(f"{path}, line {error.lineno}: {error.message}") from error
        except (OSError, UnicodeError) as error:
            raise InputError(f"Cannot read {path}: {error}") from error
        templates[path.relative_to(folder).as_posix()] = source
    if not templates.keys() & set(_environment({}).list_templates()):
        raise InputError(f"{folder} replaces no template. Copy one from {bundled('prompts')}.")
    return templates


def plan(attempt: Attempt) -> str:
    """What a model wrote before its code, without its reasoning."""
    if attempt.origin != "model" or attempt.reply is None:
        return ""
    answer, _ = split_reasoning(attempt.reply.content)
    prose = re.split(r"```|~~~|^(?:import|from) torch", answer, maxsplit=1, flags=re.MULTILINE)[0]
    return clip(prose.strip(), PLAN_LIMIT)


def fenced(text: str, language: str = "") -> str:
    """A code block that nothing inside it can close."""
    longest = max(map(len, re.findall("`+", text)), default=0)
    fence = "`" * max(3, longest + 1)
    return f"{fence}{language}\n{text.rstrip()}\n{fence}"


def _recalled(transcript: Transcript, round_: int, shown: Sequence[Attempt]) -> list[Attempt]:
    """The best and the latest attempts before a round, but for those shown in full."""
    left_out = {each.number for each in shown}

    def recallable(attempts: Sequence[Attempt]) -> list[Attempt]:
        return [a for a in attempts if a.verdict and a.round < round_ and a.number not in left_out]

    leaders = recallable(contenders(transcript))[:LEADERS_RECALLED]
    latest = recallable(transcript.attempts)[-LATEST_RECALLED:]
    by_number = {each.number: each for each in leaders + latest}
    return [by_number[number] for number in sorted(by_number)]


def _environment(overrides: dict[str, str]) -> jinja2.Environment:
    # Sandboxed, since templates travel in databases, and this process holds the key.
    environment = ImmutableSandboxedEnvironment(
        loader=jinja2.ChoiceLoader(
            [jinja2.DictLoader(overrides), jinja2.FileSystemLoader(bundled("prompts"))]
        ),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters.update(
        clip=clip, fenced=fenced, figure=figure, one_line=one_line, plan=plan, size=size
    )
    return environment
