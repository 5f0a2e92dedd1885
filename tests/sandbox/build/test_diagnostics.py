import pytest

from sandbox.build.diagnostics import diagnose
from sandbox.build.errors import parse_errors
from sandbox.build.kernels import describe_kernels, plain_name
from sandbox.build.records import BuildRequest, CompilerError

LOG = """\
[1/3] c++ -c main.cpp
main.cpp:2:5: warning: unused variable 'error: x'
In file included from /usr/include/c++/12/vector:64,
                 from main.cpp:1:
/usr/include/c++/12/bits/stl_vector.h: In instantiation of 'class std::vector<int&>':
main.cpp:7:20:   required from here
/usr/include/c++/12/bits/stl_vector.h:435:66: error: forming pointer to reference type 'int&'
cuda.cu(9): error: identifier "n" is undefined
cuda.cu(9): error: identifier "n" is undefined
/opt/cuda/include/mma.h(20): error: incomplete type
          detected during instantiation of "void k<T>() [with T=int]" at line 12 of cuda.cu
ptxas error   : Entry function '_Z1kv' uses too much shared data
ptxas fatal   : Ptx assembly aborted due to errors
/usr/bin/ld: cannot find -lnone: No such file or directory
collect2: error: ld returned 1 exit status
"""


def test_errors_are_placed_in_the_candidates_files_and_given_once():
    assert [(it.file, it.line, it.message[:21]) for it in parse_errors(LOG)] == [
        ("main.cpp", 7, "forming pointer to re"),
        ("cuda.cu", 9, 'identifier "n" is und'),
        ("cuda.cu", 12, "incomplete type"),
        (None, None, "ptxas error   : Entry"),
        (None, None, "/usr/bin/ld: cannot f"),
    ]


@pytest.mark.parametrize(
    ("python", "line"),
    [
        ('a = """\nvoid f() {\n  i++;\n}\n"""\nS = """\nvoid g() {\n  i++;\n  HERE\n}"""', 9),
        ('S = (\n  "void g() {\\n"\n  "  i++;\\n"\n  "  HERE\\n"\n  "}"\n)', 4),
        ('n = "HE"\nS = f"""\nvoid g() {{\n  i++;\n  {n}RE\n}}"""\nb = 1', 5),
        (
            'a = """\nvoid f()\n  HERE\n"""\r\nS = """\r\nvoid g() {\r\n  i++;\r\n  HERE\r\n}"""',
            8,
        ),
    ],
    ids=["plain", "joined", "formatted", "repeated"],
)
def test_a_line_is_found_however_the_source_was_made(python, line):
    scope = {}
    exec(python, scope)
    request = BuildRequest(name="x", cpp_sources=[scope["S"]])
    in_unit = scope["S"].split("\n").index("  HERE") + 2
    error = CompilerError(message="wrong", file="main.cpp", line=in_unit)
    assert diagnose((error,), request, python)[0].line == line


@pytest.mark.parametrize(
    ("symbol", "name"),
    [
        ("plain", "plain"),
        ("_Z4relu6float4", "relu"),
        ("_ZL3addPf", "add"),
        ("_ZN12_GLOBAL__N_12ns5scaleIfLi2EEEvPT_", "scale"),
    ],
)
def test_a_kernels_plain_name(symbol, name):
    assert plain_name(symbol) == name


def test_what_a_kernel_calls_counts_as_its_own():
    ptx = """
.func (.param .b32 r) helper(.param .b32 p) { cvt.rn.bf16.f32 a, b; }
.visible .entry caller() { call.uni helper; }
.visible .entry other() { // mma.sync .f16
}
"""
    log = "Compiling entry function 'other' for 'sm_90'\n8 bytes spill stores\nUsed 255 registers"
    caller, other = describe_kernels(ptx, log)
    assert (caller.half_precision, other.half_precision, other.tensor_cores) == (True, False, False)
    assert (other.registers, other.spill_bytes) == (255, 8)
