import math

import pytest
import torch

from stillray.datasets import cornell_box
from stillray.datasets.props import with_ball
from stillray.datasets.shapes import box, placement
from stillray.render import Camera, Material, PathTracer, Scene

SIZE = 64


def pillar_room():
    pillar = Scene.build([box((0.1, 0, 1.9), (0.2, 2, 2), Material())])
    return cornell_box().merged(pillar)


def shrunk_room():
    small = Scene.build([]).merged(cornell_box(), placement((5, 0, 0), turn=70, scale=[0.01] * 3))
    small.cameras = small.cameras[1:]
    return small


def parallel_view():
    scene = cornell_box()
    scene.cameras = [Camera.from_matrix(scene.cameras[0].to_world, 40.0, ortho_height=2.0)]
    return scene


@pytest.mark.parametrize(
    "make", [cornell_box, pillar_room, shrunk_room, parallel_view, lambda: Scene.build([])]
)
def test_the_whole_ball_crosses_the_middle_of_the_view_and_returns(make):
    room = make()
    scene, camera = with_ball(room, room.cameras[0]), room.cameras[0]
    assert len(scene.cameras) == len(room.cameras)
    tracer, columns = PathTracer(bounces=0, compile=False), []
    for seconds in (0.0, 1.0, 1.5, 3.0):
        frame = tracer(scene.at(seconds), camera, width=SIZE, height=SIZE, jitter=(0, 0))
        ball = (frame.object_id[0, 0] == len(scene.object_names) - 1).nonzero()
        assert len(ball) == pytest.approx(math.pi * (0.09 * SIZE) ** 2, rel=0.08)
        row, column = ((ball + 0.5).mean(dim=0) / SIZE).tolist()
        assert abs(row - 0.5) < 0.18
        columns.append(column)
    torch.testing.assert_close(columns, [0.28, 0.573, 0.72, 0.28], atol=0.01, rtol=0)
