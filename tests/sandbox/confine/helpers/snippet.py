"""What the tests' children run: the Python text in a variable."""

import os
import sys
import time


def refused(action, *args):
    try:
        action(*args)
    except OSError:
        return True
    return False


def main(*fds):
    names = {"os": os, "sys": sys, "time": time, "fds": fds, "refused": refused}
    exec(os.environ["SNIPPET"], names)
