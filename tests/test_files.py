import stat
import subprocess
import sys

import pytest

from ppl_hdp.files import OutputLock, write_atomically


def test_a_failed_write_leaves_the_old_file_and_nothing_else(tmp_path):
    path = tmp_path / "kept.csv"
    path.write_text("old")
    with pytest.raises(KeyboardInterrupt), write_atomically(path) as temporary:
        temporary.write_text("half")
        raise KeyboardInterrupt
    assert [each.read_text() for each in tmp_path.iterdir()] == ["old"]


@pytest.mark.parametrize("mode", [0o600, 0o640, 0o400, 0o664])
def test_rewriting_keeps_the_mode_and_the_temporary_file_is_private(tmp_path, mode):
    path = tmp_path / "table.csv"
    path.touch()
    path.chmod(mode)
    with write_atomically(path) as temporary:
        temporary.write_text("new")
        assert stat.S_IMODE(temporary.stat().st_mode) == 0o600
    assert (path.read_text(), stat.S_IMODE(path.stat().st_mode)) == ("new", mode)


def test_a_lock_is_exclusive_through_a_symbolic_link_and_leaves_no_file(tmp_path):
    (tmp_path / "link.nc").symlink_to("fit.nc")
    with OutputLock(tmp_path / "fit.nc") as lock:
        with lock:
            pass
        with pytest.raises(ValueError, match="in use by another run"), OutputLock(tmp_path / "link.nc"):
            pass
    assert [path.name for path in tmp_path.iterdir()] == ["link.nc"]


def test_the_lock_of_a_killed_process_blocks_nothing(tmp_path):
    path = tmp_path / "fit.nc"
    code = f"from ppl_hdp.files import OutputLock\nwith OutputLock({str(path)!r}): input('locked\\n')"
    with subprocess.Popen(
        [sys.executable, "-c", code], stdin=subprocess.PIPE, stdout=subprocess.PIPE
    ) as process:
        process.stdout.readline()
        with pytest.raises(ValueError, match="in use"), OutputLock(path):
            pass
        process.kill()
    with OutputLock(path):
        assert len(list(tmp_path.iterdir())) == 1
    assert not list(tmp_path.iterdir())
