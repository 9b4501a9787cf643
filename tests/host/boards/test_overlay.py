"""Files that are laid over a board's own can always be taken off again."""

import itertools

import pytest

from etwire_host import EtwireError
from etwire_host.boards import overlay
from etwire_host.boards.repl import NoAnswer
from etwire_host.boards.storage import DriveStorage

OWN = {"main.py": b"mine", "main.py.part": b"draft", "same.py": b"same", "lib/old.py": b"old"}
LAID = {"main.py": b"new", "same.py": b"same", "lib/a/b.py": b"b", "data.json": b"{}"}


class FailingStorage(DriveStorage):
    """Its power goes before the change of this number."""

    def __init__(self, root, changes):
        super().__init__(root)
        self._left = changes
        for name in ("write", "rename", "remove", "make_folder", "remove_folder"):
            setattr(self, name, self._counted(getattr(self, name)))

    def _counted(self, change):
        def counted(*arguments):
            self._left -= 1
            if self._left < 0:
                raise NoAnswer("the power is off")
            change(*arguments)

        return counted


def contents(root):
    return {
        path.relative_to(root).as_posix(): path.is_file() and path.read_bytes()
        for path in root.rglob("*")
    }


@pytest.fixture
def root(tmp_path):
    (tmp_path / "lib").mkdir()
    for name, content in OWN.items():
        (tmp_path / name).write_bytes(content)
    return tmp_path


def lay(storage):
    return overlay.lay(storage, LAID, ["lib/old.py", "absent.py"])


def test_the_board_holds_the_new_files_and_then_its_own(root):
    before, storage = contents(root), DriveStorage(root)
    assert sorted(lay(storage)) == ["lib/old.py", "main.py", "main.py.part"]
    assert LAID.items() <= contents(root).items() and "lib/old.py" not in contents(root)
    overlay.take_off(storage)
    assert contents(root) == before


@pytest.mark.parametrize("step", [lay, overlay.take_off])
def test_work_that_is_cut_short_at_any_point_can_be_undone(root, step):
    before, storage = contents(root), DriveStorage(root)
    for changes in itertools.count():
        if step is not lay:
            lay(storage)
        try:
            step(FailingStorage(root, changes))
            break
        except NoAnswer:
            if overlay.is_laid(storage):
                overlay.take_off(storage)
            assert contents(root) == before, changes
    assert changes > 5


def test_a_file_that_has_changed_since_is_not_lost(root):
    storage = DriveStorage(root)
    lay(storage)
    (root / "main.py").write_bytes(b"edited")
    (root / "data.json").write_bytes(b"[1]")
    edited = contents(root)
    with pytest.raises(EtwireError, match="main.py changed"):
        overlay.take_off(storage)
    assert contents(root) == edited
    assert overlay.take_off(storage, force=True).left == ["data.json"]
    assert contents(root) == OWN | {"lib": False, "data.json": b"[1]"}


def test_a_folder_of_the_same_name_is_the_users(root):
    (root / overlay.FOLDER).mkdir()
    (root / overlay.FOLDER / "notes.txt").write_text("mine")
    before = contents(root)
    with pytest.raises(EtwireError, match="rename that folder"):
        lay(DriveStorage(root))
    assert contents(root) == before
