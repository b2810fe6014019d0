import pytest
import torch

from stillray import ArgumentError, FileError
from stillray.datasets import camera_path, cornell_box
from stillray.datasets.shapes import box, placement
from stillray.render import Camera, Material, Scene

HEADER = "time,eye_x,eye_y,eye_z,target_x,target_y,target_z"
KEYFRAMES = f"{HEADER},fov_y\n0,0,1,4,0,1,0,30\n1,2,1,4,2,1,0,50\n"


def eyes(cameras):
    return Camera.cat(cameras).eye


def corridor(eye, target, scale=1.0, up=(0, 1, 0)):
    """0.4 wide and 40 long, so that a move sized by the view alone would leave it."""
    walls = box((-0.2, 0, -20), (0.2, 2, 20), Material()).transformed(placement(scale=[scale] * 3))
    camera = Camera.look_at(torch.tensor(eye) * scale, torch.tensor(target) * scale, up, fov_y=5)
    return Scene.build([walls], cameras=[camera])


@pytest.mark.parametrize("path", ["orbit", "dolly"])
@pytest.mark.parametrize("scale", [0.001, 1.0, 1000.0])
@pytest.mark.parametrize("eye", [(0, 1, 19.9), (0.199, 1, 5), (-0.199, 1, 5)])
def test_a_move_shows_yet_stays_indoors(path, scale, eye):
    scene = corridor(eye, (0, 1, -20), scale)
    places = eyes(camera_path(scene, path, frames=40, fps=8)) / scale
    assert places[0].tolist() == pytest.approx(eye, abs=1e-4)
    assert (places - places[0]).norm(dim=1).max() > 0.05
    assert ((places - torch.tensor([0, 1, 0])).abs() < torch.tensor([0.2, 1, 20])).all()


def test_an_orbit_keeps_facing_what_it_saw():
    camera = Camera.look_at((0, 0, 5), (0, 0, 0), fov_y=10)
    scene = Scene.build([box((-1, -1, -1), (1, 1, 0), Material())], cameras=[camera])
    last = camera_path(scene, frames=31)[-1]
    assert (last.eye + 5 * last.forward).norm() < 1e-3
    assert torch.rad2deg(last.forward[0, 2].neg().acos()) == pytest.approx(12, abs=0.01)


def test_a_camera_that_looks_straight_down_or_at_nothing_still_orbits():
    for scene in (
        corridor((0, 1.5, 0), (0, 0, 0), up=(0, 0, -1)),
        corridor((0, 5, 30), (0, 5, 40)),
    ):
        first, *_, last = eyes(camera_path(scene, "orbit"))
        assert 0.02 < (last - first).norm() < 10


def test_auto_follows_an_animated_camera_and_still_does_not():
    def slide(seconds):
        return Camera.look_at((seconds, 0, 5), (0, 0, 0))

    scene = Scene.build([box((0, 0, 0), (1, 1, 1), Material())], cameras=[slide])
    assert eyes(camera_path(scene, frames=3, fps=2))[:, 0].tolist() == [0, 0.5, 1]
    assert eyes(camera_path(scene, "still", frames=3))[:, 0].tolist() == [0, 0, 0]


@pytest.mark.parametrize(
    "text",
    [
        KEYFRAMES,
        "\ufeff" + KEYFRAMES.replace("\n", "\r\n\r\n"),
        "# a walk\n" + KEYFRAMES.upper().replace(",", ", ").replace("\n", ",,\n") + ",,,\n",
    ],
)
def test_a_file_is_linear_between_keyframes_and_held_after(tmp_path, text):
    (tmp_path / "walk.csv").write_bytes(text.encode())
    cameras = Camera.cat(camera_path(cornell_box(), tmp_path / "walk.csv", frames=4, fps=2))
    assert cameras.eye.tolist() == [[0, 1, 4], [1, 1, 4], [2, 1, 4], [2, 1, 4]]
    assert cameras.fov_y.tolist() == [30, 40, 50, 50]
    assert cameras.forward.tolist() == [[0, 0, -1]] * 4


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (KEYFRAMES.replace(",", ";"), "commas"),
        (KEYFRAMES.replace("fov_y", "fov"), "'fov' is unknown"),
        (KEYFRAMES.replace("fov_y", "up_x"), "no up_y, up_z"),
        (KEYFRAMES.replace("fov_y", "time"), "two columns named time"),
        (KEYFRAMES.replace("50", "nan"), "line 3: fov_y must be a number"),
        (KEYFRAMES.replace(",30", ""), "line 2: it has 7 values for 8"),
        (KEYFRAMES.replace("\n1,", "\n0,"), "line 3: time must increase"),
        (f"{HEADER}\n0,1,1,1,1,1,1", "line 2: eye and target"),
        (KEYFRAMES.replace("\n0,", "\n#REF!,"), "line 2: time must be a number"),
        (HEADER, "no keyframes"),
    ],
)
def test_a_bad_file_is_named_with_its_fault(tmp_path, text, cause):
    (tmp_path / "walk.csv").write_text(text)
    with pytest.raises(FileError, match=f"walk.csv.*{cause}"):
        camera_path(cornell_box(), tmp_path / "walk.csv")


def test_a_misspelt_move_lists_the_moves():
    with pytest.raises(ArgumentError, match="still, orbit, dolly"):
        camera_path(cornell_box(), "orbti")
