"""How the fast build hands a request on."""


class Declined(Exception):
    """The fast build cannot be sure of doing what the stock build would. The message says why."""
