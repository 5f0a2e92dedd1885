"""Names an imported run after what it holds, so that importing it twice adds nothing."""

import hashlib

from agent.store.records import Transcript


def named_by_content(transcript: Transcript) -> Transcript:
    """Under other settings it is another run. Where its folder lies makes no difference."""
    run = transcript.run
    # Which card of a machine judges it makes none either.
    settings = run.settings.model_copy(update={"device": run.settings.device.partition(":")[0]})
    parts = [run.problem.digest, settings.model_dump_json(), run.author.model if run.author else ""]
    fields = {"number", "label", "code", "reply", "claim"}
    parts += [attempt.model_dump_json(include=fields) for attempt in transcript.attempts]
    run_id = hashlib.sha256("\0".join(parts).encode()).hexdigest()[:12]
    attempts = tuple(attempt.but(run=run_id) for attempt in transcript.attempts)
    return Transcript(run=run.but(id=run_id), attempts=attempts)
