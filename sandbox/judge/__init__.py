"""The trusted process, one a problem: it runs the reference, drives runners and decides."""
