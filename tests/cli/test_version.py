"""`pyonednn --version`."""

import pytest

from pyonednn.cli import main


def test_the_version_is_that_of_the_installed_package(tmp_path, monkeypatch, capsys):
    record = tmp_path / "pyonednn-7.8.9.dist-info"
    record.mkdir()
    (record / "METADATA").write_text("Name: pyonednn\nVersion: 7.8.9\n")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(SystemExit, match=r"^0$"):
        main(["--version"])
    assert capsys.readouterr().out == "pyonednn 7.8.9\n"
