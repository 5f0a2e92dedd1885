"""The schema's history. A released migration never changes: add one, and raise `VERSION`."""

from sqlite_utils import Database, Migrations

migrations = Migrations("fuseloop")


@migrations()
def create_tables(db: Database) -> None:
    # Long text comes last in each table, so that a query of the figures never reads through it.
    db.execute(
        """CREATE TABLE problems (
    digest TEXT PRIMARY KEY,        -- SHA-256 of the three below, and of any captured data
    source TEXT NOT NULL,           -- with any --set applied
    companions TEXT NOT NULL,       -- JSON: the files beside it that it imports
    sizes TEXT NOT NULL             -- JSON: the source at each size, if there are several
)"""
    )
    db.execute(
        """CREATE TABLE runs (
    id TEXT PRIMARY KEY,
    kind TEXT NOT NULL,             -- solve, eval, replay or import
    state TEXT NOT NULL,            -- running, waiting, stopped, finished or failed
    reason TEXT NOT NULL,           -- why it is in that state
    best INTEGER,                   -- the number of its best attempt
    problem TEXT NOT NULL,          -- the problem's name
    digest TEXT NOT NULL REFERENCES problems,
    capture TEXT,                   -- JSON: the path and hash of captured weights and inputs
    suite TEXT,
    suite_id TEXT,
    flawed INTEGER NOT NULL,        -- 1 if the reference is constant, random or non-finite
    model TEXT,                     -- as it was asked for
    device TEXT NOT NULL,           -- cpu or cuda[:N]
    backend TEXT NOT NULL,
    precision TEXT NOT NULL,
    job TEXT NOT NULL,              -- shared by the runs that one command started
    command TEXT,                   -- a hash of what that command asked for
    source TEXT,                    -- the run or folder that this one judges again
    created_at TEXT NOT NULL,       -- ISO 8601, UTC
    settings TEXT NOT NULL,         -- JSON: all that can change a verdict
    search TEXT NOT NULL,           -- JSON: samples, rounds, hint, the user's templates
    author TEXT,                    -- JSON: how the model is asked; never a key
    reviewer TEXT,                  -- JSON: the same, for reviews
    url_from_environment INTEGER NOT NULL,  -- 1 if OPENAI_BASE_URL named the server
    budget TEXT NOT NULL,           -- JSON
    batch TEXT NOT NULL,            -- JSON: places to look for the batch folder
    brief TEXT                      -- JSON: shapes, profile, baselines, hardware, versions
)"""
    )
    db.execute(
        """CREATE TABLE attempts (
    run TEXT NOT NULL REFERENCES runs,
    number INTEGER NOT NULL,        -- from 1 within the run
    round INTEGER NOT NULL,         -- 0 for drafts and files
    origin TEXT NOT NULL,           -- model, draft, file or import
    parent INTEGER,                 -- the attempt that it improves or repairs
    strategy TEXT,
    label TEXT,                     -- a file's path, or a draft's variant
    status TEXT,                    -- NULL until it is judged
    speedup REAL,
    time_ms REAL,
    hardware TEXT,                  -- the card or processor that judged it
    model TEXT,                     -- as the server names it
    input_tokens INTEGER,
    output_tokens INTEGER,
    cost_usd REAL,
    duplicate_of INTEGER,           -- the attempt whose verdict it carries
    rival INTEGER,                  -- the attempt that the rematch was against
    created_at TEXT NOT NULL,
    review TEXT,                    -- a model's opinion of it
    strategy_line TEXT NOT NULL,    -- sent at the end of the last message
    claim TEXT,                     -- JSON: its verdict at its source, if replayed or imported
    rematch TEXT,                   -- JSON
    variations TEXT,                -- JSON: a winner at other sizes and in the other mode
    verdict TEXT,                   -- JSON: trials, timings, findings, hardware, versions
    confirmation TEXT,              -- JSON: a winner's verdict from the stock build
    code TEXT,
    reply TEXT,                     -- JSON: content, reasoning, finish_reason, usage
    messages TEXT NOT NULL,         -- JSON: the prompt, without the strategy line
    PRIMARY KEY (run, number)
)"""
    )
    db.execute(
        """CREATE TABLE reviews (
    run TEXT NOT NULL REFERENCES runs,
    number INTEGER NOT NULL,
    round INTEGER,                  -- NULL for a review of the whole run
    model TEXT,
    input_tokens INTEGER,
    output_tokens INTEGER,
    cost_usd REAL,
    created_at TEXT NOT NULL,
    advice TEXT,                    -- what it would try next
    reply TEXT,                     -- JSON
    messages TEXT NOT NULL,         -- JSON
    PRIMARY KEY (run, number)
)"""
    )
    for column in ("state", "job", "command", "problem", "digest"):
        db.table("runs").create_index([column])
    # These cover the totals that `agent runs` and the budgets need.
    for table in ("attempts", "reviews"):
        columns = ["run", "input_tokens", "output_tokens", "cost_usd"]
        db.table(table).create_index(columns, f"idx_{table}_usage")
