import runpy

import pytest

from mo.cli.main import main


def test_the_new_extension_passes_its_own_tests(tmp_path, capsys):
    assert main(["--new_extension", str(tmp_path / "my-rule")]) == 0
    assert "--extensions" in capsys.readouterr().out
    written = runpy.run_path(str(tmp_path / "my-rule" / "test_my_rule.py"))
    written["test_it_is_replaced"]()
    written["test_a_look_alike_is_left"]()


@pytest.mark.parametrize("name", ["2fast", "class", "fuse_gelu", "test_it", "kept"])
def test_a_name_that_would_not_work_is_refused(tmp_path, name):
    (tmp_path / "kept").mkdir()
    assert main(["--new_extension", str(tmp_path / name)]) == 2
    assert [path.name for path in tmp_path.rglob("*")] == ["kept"]
