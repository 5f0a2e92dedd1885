"""What a confined child can read and write."""

import os

import pytest

from sandbox.confine import visible
from sandbox.errors import MachineError


@pytest.fixture
def file(tmp_path):
    path = tmp_path / "data" / "notes.txt"
    path.parent.mkdir()
    path.write_text("mine")
    return path


def test_the_users_files_cannot_be_read(confined, file):
    confined.check(f"""
        assert refused(open, "{file}")
        assert refused(os.listdir, "{file.parent}")
        os.symlink("{file}", "soft")
        assert refused(open, "soft")
        assert refused(os.link, "{file}", "hard")
        assert refused(open, "/proc/self/root{file}")
        assert refused(open, "/proc/{os.getpid()}/root{file}")
    """)


def test_a_readable_folder_can_be_read(confined, file):
    assert confined.check(f"print(open('{file}').read())", readable=[file.parent]) == "mine\n"


def test_a_readable_file_does_not_show_its_neighbours(confined, file):
    other = file.with_name("other.txt")
    other.touch()
    confined.check(f"open('{file}'); assert refused(open, '{other}')", readable=[file])


def test_a_readable_path_may_hold_links_and_spaces_or_be_missing(confined, file, tmp_path):
    (tmp_path / "the first").symlink_to("data/../second")
    (tmp_path / "second").symlink_to(file.parent)
    readable = [tmp_path / "the first", tmp_path / "missing"]
    assert confined.check(f"print(open('{readable[0]}/notes.txt').read())", readable=readable) == (
        "mine\n"
    )


def test_making_everything_readable_is_refused(confined):
    with pytest.raises(MachineError, match="Name the folders"):
        confined.spawn("", readable=["/"])


def test_readable_files_cannot_be_changed(confined, file):
    before = file.stat()
    confined.check(
        f"""
        file = "{file}"
        assert refused(open, file, "a")
        assert refused(open, file + ".new", "w")
        assert refused(os.mkdir, file + ".folder")
        assert refused(os.unlink, file)
        assert refused(os.rename, file, "stolen")
        assert refused(os.link, file, "hard")
        assert refused(os.truncate, file, 0)
        assert refused(os.open, file, os.O_RDONLY | os.O_TRUNC)
        assert refused(os.setxattr, file, "user.mark", b"1")
        fd = os.open(file, os.O_RDONLY)
        assert refused(open, f"/proc/self/fd/{{fd}}", "w")
        for target in (file, fd):
            refused(os.chmod, target, 0o777)
            refused(os.utime, target, (0, 0))
        """,
        readable=[file.parent],
    )
    after = file.stat()
    assert (after.st_mode, after.st_mtime_ns) == (before.st_mode, before.st_mtime_ns)
    assert list(file.parent.iterdir()) == [file]
    assert file.read_text() == "mine"


def test_the_package_is_readable_but_not_the_repository(confined):
    confined.check(f"""
        import sandbox.errors, pydantic
        assert refused(open, "{__file__}")
    """)


def test_a_library_path_does_not_lay_open_the_home_folder(monkeypatch, file):
    libraries = file.parent / "libraries"
    libraries.mkdir()
    monkeypatch.setenv("HOME", str(file.parent))
    careless = f"{libraries}:{file.parent}:{file.parent.parent}:.::{visible.PACKAGE.parent}"
    added = set(visible.readable({"LD_LIBRARY_PATH": careless}, gpu=False))
    assert added - set(visible.readable({}, gpu=False)) == {str(libraries)}


def test_the_scratch_folder_is_home_and_holds_the_caches(confined):
    confined.check("""
        import tempfile
        here = os.getcwd()
        assert os.listdir() == []
        assert os.path.expanduser("~") == tempfile.gettempdir() == here
        for name in ("TRITON_CACHE_DIR", "TORCHINDUCTOR_CACHE_DIR", "TORCH_EXTENSIONS_DIR"):
            assert os.environ[name].startswith(here)
            os.makedirs(os.environ[name])
        open(".cache/triton/a", "w").write("1")
        os.replace(".cache/triton/a", "b")
        open("b", "w").write("2")
    """)


def test_one_child_cannot_reach_anothers_scratch_folder(confined):
    with confined.spawn("time.sleep(600)") as other:
        (other.scratch / "answer").touch()
        confined.check(f"""
            assert refused(open, "{other.scratch}/answer")
            assert refused(open, "{other.scratch}/planted", "w")
            assert refused(open, "{other.scratch}-beside", "w")
        """)


def test_what_python_and_cuda_need_of_the_system_is_there(confined):
    confined.check("""
        import threading
        assert open("/dev/urandom", "rb").read(1)
        open("/dev/null", "w").write("x")
        for path in ("/proc/cpuinfo", "/proc/self/maps", "/sys/devices/system/cpu/online"):
            assert open(path).read()
        with open(f"/proc/self/task/{threading.get_native_id()}/comm", "wb") as name:
            name.write(b"cuda-EvtHandlr")
    """)
