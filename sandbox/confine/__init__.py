"""Runs model-written code where it can do no harm, with no Docker and no root.

    owner            calls `run` or `Nursery.spawn`, and holds a `Child`
    └─ warden        one a child: keeps its output, watches its limits, clears up after it
       └─ inmate     confines itself, then runs the program or the function

A warden is started afresh by `run`, or forked by a nursery's server. What it imports (`warden`,
`inmate` and below) uses the standard library alone, so that it starts in milliseconds.
"""
