import mmap
import os
import signal

import pytest

MB = 1 << 20
LINGER = "time.sleep(600)"
TOUCH = "for at in range(0, len(block), 4096): block[at] = 1"


@pytest.mark.parametrize("allocate", ["bytearray({})", "__import__('mmap').mmap(-1, {})"])
def test_too_much_memory_ends_it(box, allocate):
    code = f"block = {allocate.format(60 * MB)}\n{TOUCH}\n{LINGER}"
    ended = box.run(code, memory_bytes=40 * MB)
    assert (ended.limit, ended.code) == ("memory", -signal.SIGKILL)


def test_memory_is_summed_over_its_processes(box):
    code = f"os.fork(); os.fork(); block = bytearray({20 * MB})\n{TOUCH}\n{LINGER}"
    assert box.run(code, memory_bytes=60 * MB).limit == "memory"


def test_address_space_and_the_owners_memfds_are_not_counted(box):
    memfd = os.memfd_create("inputs")
    os.ftruncate(memfd, 60 * MB)
    code = f"""
        import mmap
        reserved = mmap.mmap(-1, 1 << 40, mmap.MAP_PRIVATE, prot=0)
        block = mmap.mmap(fds[0], 0)
        {TOUCH}
        time.sleep(1.1)  # for the warden to look
    """
    box.check(code, fds=[memfd], memory_bytes=40 * MB, disk_bytes=MB)
    with mmap.mmap(memfd, 0) as shared:
        assert shared[50 * MB] == 1
    os.close(memfd)


def test_it_cannot_keep_memory_in_memfds_of_its_own(confined):
    confined.check("assert refused(os.memfd_create, 'uncounted')")


@pytest.mark.parametrize(
    "start",
    [
        "os.fork() or time.sleep(600)",
        "__import__('threading').Thread(target=time.sleep, args=[600]).start()",
    ],
)
def test_too_many_processes_or_threads_end_it(box, start):
    assert box.run(f"for _ in range(12): {start}\n{LINGER}", processes=8).limit == "processes"


@pytest.mark.parametrize(
    "fill",
    [
        "open('one', 'wb').write(bytes(3 << 20))",
        f"for name in 'abcd': open(name, 'wb').write(bytes(1 << 19))\n{LINGER}",
        f"for name in range(200): os.mkdir(str(name))\n{LINGER}",
        f"""
        import tempfile
        files = [tempfile.TemporaryFile() for _ in range(4)]
        for file in files: file.write(os.urandom(1 << 19))
        {LINGER}
        """,
    ],
    ids=["one file", "many files", "empty folders", "files with no name"],
)
def test_too_much_on_disk_ends_it(box, fill):
    assert box.run(fill, disk_bytes=MB).limit == "disk"


def test_long_output_keeps_its_head_and_tail(box):
    code = "print('first'); print('x' * 5_000_000); print('last', file=sys.stderr)"
    output = box.check(code, output_bytes=1000)
    assert output.startswith("first\nxxx")
    assert output.endswith("xxx\nlast\n")
    assert f"{5_000_012 - 1000} bytes left out" in output
    assert len(output) < 1100


def test_output_need_not_be_text(box):
    assert box.check("os.write(1, b'a\\xffb')") == "a\ufffdb"
