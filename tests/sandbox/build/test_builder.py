import os
import uuid
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest

from sandbox.build.builder import Builder
from sandbox.build.records import BuildRequest
from sandbox.errors import MachineError


def new_request(source="", **arguments):
    return BuildRequest(name="new", cpp_sources=[f"{source}\n// {uuid.uuid4()}"], **arguments)


def test_a_build_is_cached_for_other_builders(builder, cache, policy):
    request = new_request()
    with ThreadPoolExecutor(2) as pool:
        first, second = pool.map(builder.build, [request] * 2, [""] * 2)
    again = Builder(cache, None, policy).build(request, "")
    assert first.library == second.library == again.library
    assert Path(again.library).read_bytes().startswith(b"\x7fELF")
    assert (first.cached and second.cached, again.cached) == (False, True)


def test_a_cached_error_is_placed_in_each_candidates_own_file(builder):
    request = new_request("int wrong = ;")
    first = builder.build(request, "'int wrong = ;'")
    second = builder.build(request, "\n\n'int wrong = ;'")
    assert second.cached
    assert [result.diagnostics[0].line for result in (first, second)] == [1, 3]


def test_a_changed_header_is_not_missed(cache, policy, tmp_path):
    builder = Builder(cache, None, policy.model_copy(update={"readable": (str(tmp_path),)}))
    request = new_request("#include <own.h>", extra_include_paths=[str(tmp_path)])
    (tmp_path / "own.h").write_text("")
    assert not builder.build(request, "").cached
    assert not builder.build(request, "").cached


def test_runners_may_not_read_other_libraries(builder):
    library = Path(builder.build(BuildRequest(name="empty"), "").library)
    assert not any(library.is_relative_to(folder) for folder in builder.readable)


def test_a_compiler_reads_no_private_file(builder, tmp_path):
    (tmp_path / "private.h").write_text("#error the secret")
    result = builder.build(new_request(f'#include "{tmp_path}/private.h"'), "")
    assert result.library is None
    assert "the secret" not in result.log


def test_an_endless_build_is_a_compile_error_and_is_not_cached(builder, cache, policy):
    builder.prepare("cpp")
    source = "#include __FILE__\n#include __FILE__\n"
    request = new_request(f"#if __INCLUDE_LEVEL__ < 100\n{source}#endif")
    for _ in range(2):
        result = Builder(cache, None, policy, timeout_s=0.5).build(request, "")
        assert result.diagnostics[0].message == "the build was stopped at its time limit"
        assert not result.cached


def test_the_stock_build_places_errors_too(builder):
    source = "int f() {\n  return wrong;\n}"
    request = new_request(source, no_implicit_headers=True)
    result = builder.build(request, f"\n\nSOURCE = '''{source}'''", stock=True)
    assert (result.method, result.library, result.fallback) == ("stock", None, None)
    assert [(it.line, it.source) for it in result.diagnostics] == [(4, "return wrong;")]


@pytest.mark.parametrize(
    ("request_", "message"),
    [
        (BuildRequest(name="../up"), "must be a C identifier"),
        (BuildRequest(name="gpu", cuda_sources=[" "]), "cannot be built for this device"),
        (BuildRequest(name="long", cpp_sources=[" " * 2**22]), "exceed"),
    ],
)
def test_impossible_requests_are_compile_errors(tmp_path, policy, request_, message):
    result = Builder(tmp_path, None, policy).build(request_, "")
    assert result.library is None
    assert message in result.diagnostics[0].message


def test_a_missing_compiler_is_the_machines_failure(tmp_path, policy, monkeypatch):
    monkeypatch.setenv("CXX", os.fspath(tmp_path / "missing"))
    builder = Builder(tmp_path, None, policy)
    with pytest.raises(MachineError, match=r"install g\+\+"):
        builder.prepare("cpp")
    with pytest.raises(MachineError, match=r"install g\+\+"):
        builder.build(new_request(), "")


def test_an_unusable_cache_is_the_machines_failure(tmp_path, policy):
    (tmp_path / "file").touch()
    with pytest.raises(MachineError, match="set AGENT_CACHE"):
        Builder(tmp_path / "file", None, policy).build(new_request(), "")
