import pytest

from agent.duplicates import fingerprint

CODE = '''SOURCE = r"""
#define TWICE(x) (2 * (x))
void f(int* a, int b) { a[0] = b + +TWICE(b); puts("a // b"); }
"""


class ModelNew:
    def forward(self, x):
        return run(x // 2, name="fused")
'''


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("class", "# A comment.\n\nclass"),
        ("        return", '        """A docstring; (yes)."""\n        return'),
        ('run(x // 2, name="fused")', "run(\n    x//2,\n    name='fused',\n)"),
        ("{ a[0] = b", "{\n  // It's first.\n  a [0]=/* a \"b\n */b"),
        ("(2 * (x))", "\\\n  (2*(x)) // Twice."),
    ],
)
def test_comments_and_layout_make_no_difference(old, new):
    assert old in CODE
    assert fingerprint(CODE.replace(old, new)) == fingerprint(CODE)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("x // 2", "x // 3"),
        ("a[0]", "a[1]"),
        ("b + +", "b ++"),
        ("int b", "intb"),
        ('"a // b"', '"a // c"'),
        ("TWICE(x)", "TWICE (x)"),
        ("(x))\nvoid", "(x)) void"),
        ("class", "clas"),
    ],
)
def test_any_change_of_meaning_does(old, new):
    assert old in CODE
    assert fingerprint(CODE.replace(old, new)) != fingerprint(CODE)
