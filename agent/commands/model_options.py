"""Options that say who is asked, how, and within what budget."""

import json
import os
from pathlib import Path
from typing import Any

import click

from agent.answerers.endpoint import public_url
from agent.answerers.exchange import ModelOptions, ServiceError
from agent.commands.judge_options import COUNT, POSITIVE, Flags, Number
from agent.commands.options import option, together
from agent.errors import InputError
from agent.loop.batches import places
from agent.store.records import Budget, Run

REPLY_TIMEOUT_S = 1800


def _json_object(_context: click.Context, _option: click.Parameter, text: str | None) -> Any:
    if text is None:
        return None
    try:
        value = json.loads(text)
    except ValueError as error:
        raise click.BadParameter(f"it is not JSON ({error}).") from error
    if not isinstance(value, dict):
        raise click.BadParameter('give a JSON object, such as {"top_p": 0.9}.')
    return value


model_options = together(
    option("--model", help="As the server names it."),
    option(
        "--base-url", metavar="URL", help="An OpenAI-compatible server.  [default: OPENAI_BASE_URL]"
    ),
    option(
        "--batch",
        type=click.Path(file_okay=False, path_type=Path),
        help="Write requests to this folder, and exit with 4, in place of calling a server.",
    ),
    option("--temperature", type=Number(0)),
    option("--max-reply-tokens", type=COUNT),
    option("--reasoning-effort", metavar="LEVEL"),
    option("--extra-body", metavar="JSON", callback=_json_object, help="Added to each request."),
    option(
        "--reply-timeout",
        type=POSITIVE,
        default=REPLY_TIMEOUT_S,
        metavar="SECONDS",
        help="For one request, with its retries.",
    ),
    option("--input-price", type=Number(0), help="Dollars a million tokens."),
    option("--output-price", type=Number(0), help="Dollars a million tokens."),
)
review_options = together(
    option("--no-review", is_flag=True, help="Ask no model for a review."),
    option("--review-model", help="Another model for reviews, on the same server."),
)
budget_options = together(
    option(
        "--max-cost", "max_cost_usd", type=POSITIVE, metavar="DOLLARS", help="For all problems."
    ),
    option("--token-budget", "max_tokens", type=COUNT, help="For all problems."),
    option(
        "--max-time",
        "max_time_s",
        type=POSITIVE,
        metavar="SECONDS",
        help="Stop asking after this long.",
    ),
)
results_option = together(
    option(
        "--results",
        multiple=True,
        type=click.Path(exists=True, dir_okay=False, path_type=Path),
        help="A batch's results, if they are not in its folder.",
    )
)


def with_models(run: Run, flags: Flags, database: Path) -> Run:
    """The run with those of the model, review, batch and budget flags that were given."""
    budget = run.budget.but(**_given(flags, Budget))
    if run.author is None and not flags["model"]:
        if flags["batch"]:
            raise InputError("--batch needs --model: each request names the model to answer it.")
        return run.but(budget=budget)
    changes = _given(flags, ModelOptions)
    from_environment = not flags["base_url"] and (run.author is None or run.url_from_environment)
    if url := flags["base_url"] or (from_environment and os.environ.get("OPENAI_BASE_URL")):
        changes["base_url"] = _public(url)
    author = ModelOptions.model_validate((run.author.model_dump() if run.author else {}) | changes)
    return run.but(
        author=author,
        reviewer=_reviewer(run, author, flags),
        url_from_environment=from_environment,
        budget=budget,
        batch=_batch(run, flags, database),
    )


def _given(flags: Flags, record: type[Budget | ModelOptions]) -> dict[str, Any]:
    return {name: flags[name] for name in record.model_fields if flags.get(name) not in (None, "")}


def _public(url: str) -> str:
    try:
        return public_url(url)
    except ServiceError as error:
        raise InputError(str(error)) from error


def _reviewer(run: Run, author: ModelOptions, flags: Flags) -> ModelOptions | None:
    name = flags["review_model"]
    if run.author and not name:
        if run.reviewer is None:
            return None
        name = run.reviewer.model if run.reviewer.model != run.author.model else None
    if flags["no_review"] or run.search.independent:
        return None
    # Prices and sampling options were given for the author, and may not suit another model.
    is_author = name in (None, author.model)
    return author if is_author else ModelOptions(model=name, base_url=author.base_url)


def _batch(run: Run, flags: Flags, database: Path) -> tuple[str, ...]:
    if flags["batch"] is None:
        return run.batch
    try:
        flags["batch"].mkdir(parents=True, exist_ok=True)
    except OSError as error:
        raise InputError(f"--batch {flags['batch']}: {error.strerror}.") from error
    return places(flags["batch"], database)
