"""Failures that are not a candidate's. A candidate's failure is a verdict."""


class SandboxError(Exception):
    """Its message is written for the user, and says what to do."""


class ProblemError(SandboxError):
    """The problem file is missing, broken or cannot be judged."""


class MachineError(SandboxError):
    """This machine cannot do the job: no compiler, no free device, a full disk."""
