import pytest

from stillray.experiments.cli import main
from stillray.experiments.reporting import sections


@pytest.fixture
def stillray(tmp_path, monkeypatch, capsys):
    """Runs a command line in this process, in an empty folder: its exit code, stdout and stderr."""
    monkeypatch.chdir(tmp_path)

    def run(words, *whole):
        code = 0
        try:
            main([*words.split(), *whole])
        except SystemExit as stop:
            code = stop.code
        return code, *capsys.readouterr()

    return run


@pytest.fixture
def no_figures(monkeypatch):
    """Drawing takes most of a tiny run's time, so tests of other things leave it out."""
    monkeypatch.setattr(sections, "draw", lambda plots: [])


@pytest.fixture
def write_wall():
    """Writes an OBJ of a square at z = 0 that glows towards +Z."""

    def write(path, radiance=0.5):
        path.parent.mkdir(parents=True, exist_ok=True)
        glow = f"newmtl glow\nKd 0 0 0\nKe {radiance} {radiance} {radiance}\n"
        (path.parent / "wall.mtl").write_text(glow)
        corners = "v -1 -1 0\nv 1 -1 0\nv 1 1 0\nv -1 1 0\n"
        path.write_text(f"mtllib wall.mtl\nusemtl glow\n{corners}f 1 2 3 4\n")
        return path

    return write
