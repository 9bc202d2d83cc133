"""A rewritten file is the same file in every way but its contents."""

import os
import resource

import pytest

from jupyter_torchdevice.source.saving import replace_file

as_root = os.geteuid() == 0


@pytest.fixture
def file(tmp_path):
    path = tmp_path / "helper.py"
    path.write_bytes(b"old contents")
    return path


def test_the_mode_stays_and_the_time_moves_on(file):
    file.chmod(0o751)
    os.utime(file, (0, 0))
    replace_file(file, b"new")
    assert (file.read_bytes(), file.stat().st_mode & 0o777) == (b"new", 0o751)
    assert file.stat().st_mtime > 0
    assert list(file.parent.iterdir()) == [file]


@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_links_stay_links(file, link):
    link(file, other := file.with_name("other.py"))
    replace_file(other, b"new")
    assert other.samefile(file)
    assert file.read_bytes() == b"new"


@pytest.mark.skipif(not as_root, reason="only root can give a file away")
def test_the_owner_stays(file):
    os.chown(file, 1234, 5678)
    replace_file(file, b"new")
    assert (file.stat().st_uid, file.stat().st_gid) == (1234, 5678)


@pytest.mark.skipif(as_root, reason="root may write anywhere")
def test_only_the_files_own_permissions_decide(file):
    file.parent.chmod(0o555)
    replace_file(file, b"new")
    file.parent.chmod(0o755)
    file.chmod(0o444)
    with pytest.raises(PermissionError):
        replace_file(file, b"newer")
    assert file.read_bytes() == b"new"


@pytest.mark.parametrize("is_linked", [False, True])
def test_a_write_that_runs_out_of_room_leaves_the_old_contents(file, is_linked):
    if is_linked:
        os.link(file, file.with_name("other.py"))
    before, limits = set(file.parent.iterdir()), resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (2**20, limits[1]))
    try:
        with pytest.raises(OSError, match="too large"):
            replace_file(file, b"x" * 2**21)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert (file.read_bytes(), set(file.parent.iterdir())) == (b"old contents", before)
