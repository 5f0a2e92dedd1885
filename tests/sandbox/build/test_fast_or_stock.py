"""What the fast build may answer for itself, and what it must leave to the stock build."""

import pytest

from sandbox.build import builder as builder_module
from sandbox.build.records import BuildRequest, CompilerError, Outcome
from sandbox.build.workshop import Built

PASSED_ON = [
    ("#include <ATen/cpu/vec/vec.h>", {}, "it includes ATen/cpu/vec/vec.h"),
    ("using namespace torch;", {}, "it opens one of torch's namespaces"),
    ("int py = 0;", {}, "torch's headers declare py too"),
    ("void f() { CHECK(true); }", {}, "it uses the macro CHECK"),
    ("", {"extra_cflags": ["-DN=4"]}, "its macro N is a name in torch's headers"),
    ("", {"extra_cflags": ["-fpack-struct"]}, "the flag -fpack-struct is not known to be safe"),
    ("", {"extra_cflags": ["-D_GLIBCXX_DEBUG"]}, "is not known to be safe"),
    ("", {"extra_cflags": ["-std=c++14"]}, "is not known to be safe"),
    ("", {"extra_ldflags": ["$(true)"]}, "characters that a shell would act on"),
    ("void f(at::Tensor x) { x.is_sparse(); }", {}, "no member named 'is_sparse'"),
    ("void f(at::Tensor x) { relu(x); }", {}, "'relu' was not declared"),
    ("void f(at::Tensor x) { at::var(x, 1); }", {}, "'var' is not a member of 'at'"),
    ("void f(short) {}", {"functions": {"f": ""}}, "no bridge has"),
]
TRUE_ERRORS = [
    ("void f(torch::Tensor x) { int n = x.size(0) }", "expected ',' or ';'"),
    ("void f(torch::Tensor x) { torch::empty({rows}); }", "'rows' was not declared"),
    ("void f(torch::Tensor x) { x.no_such_thing(); }", "no member named 'no_such_thing'"),
    ("void f(torch::Tensor x) { int* p = x.data_ptr<float>(); }", "cannot convert 'float*'"),
    ("#include <torch/extension.hh>", "No such file or directory"),
    # These two clash with what torch's headers bring.
    ("int pipe = 0;", "redeclared as different kind"),
    ("void relu(at::Tensor) {} void f(at::Tensor x) { relu(x); }", None),
]


@pytest.fixture
def no_stock_build(monkeypatch):
    """Saves the stock build's time where only the choice of it is at issue."""
    outcome = Outcome(method="stock", errors=(CompilerError(message="-"),), repeatable=False)
    monkeypatch.setattr(builder_module, "build_stock", lambda *_: Built(outcome))


def build(builder, source, stock=False, **arguments):
    request = BuildRequest(name="case", cpp_sources=[source], **arguments)
    return builder.build(request, f"# first\n'''{source}'''", stock=stock)


@pytest.mark.parametrize(("source", "arguments", "reason"), PASSED_ON)
def test_a_doubt_goes_to_the_stock_build(builder, no_stock_build, source, arguments, reason):
    result = build(builder, source, **arguments)
    assert result.method == "stock"
    assert reason in result.fallback


@pytest.mark.parametrize(("source", "message"), TRUE_ERRORS)
def test_what_the_stock_build_refuses_is_not_built(builder, no_stock_build, source, message):
    result = build(builder, source)
    assert result.library is None
    assert result.method == ("fast" if message else "stock")
    if message:
        (diagnostic,) = result.diagnostics
        assert (diagnostic.line, diagnostic.source) == (2, f"'''{source}'''")
        assert message in diagnostic.message


@pytest.mark.slow
@pytest.mark.parametrize(("source", "message"), TRUE_ERRORS)
def test_the_stock_build_gives_the_same_errors(builder, source, message):
    first = build(builder, source, stock=True).diagnostics[0]
    assert first.line == 2
    assert (message or "ambiguous") in first.message


def test_a_gap_is_never_shown_beside_a_true_error(builder, no_stock_build):
    result = build(builder, "void f(at::Tensor x) {\n  wrong;\n  x.is_sparse();\n}")
    assert result.method == "fast"
    assert [it.line for it in result.diagnostics] == [3]
    assert "is_sparse" not in result.log
