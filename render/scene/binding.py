"""How meshes, cameras and lights hang on a rig.

A reader makes one `Rig`, and passes each mesh through `animation.bind` and each camera and light
through `attach`. `Scene.build` takes the results, and its duration from their rig.
"""

from dataclasses import KW_ONLY, dataclass, replace
from typing import Any, Generic, TypeVar

import numpy as np

from stillray.errors import ArgumentError
from stillray.render.scene.camera import Camera
from stillray.render.scene.lights import Light
from stillray.render.scene.rig import Rig
from stillray.render.scene.tracks import finite_array, unit

Item = TypeVar("Item", bound=Camera | Light)


@dataclass(eq=False)
class Skin:
    """J joints. Meshes that share one `Skin` share its matrices.

    Attributes:
        nodes: `[J]`, each joint's node in the rig.
        inverse_binds: `[J, 4, 4]`, acting on columns, from the mesh's frame to each joint's; None
            for identities.
    """

    nodes: Any
    inverse_binds: Any = None

    def __post_init__(self) -> None:
        self.nodes = np.array(self.nodes, dtype=np.int64).ravel()
        shape = len(self.nodes), 4, 4
        given = self.inverse_binds
        given = np.broadcast_to(np.eye(4), shape) if given is None else given
        self.inverse_binds = finite_array("a skin's inverse bind matrices", given, shape)
        self.inverse_binds[:, 3] = 0, 0, 0, 1


@dataclass(eq=False)
class Influences:
    """The joints that pull each of V vertices, I each.

    Attributes:
        joints: `[V, I]`, indices into a skin's joints. One of weight 0 may be anything.
        weights: `[V, I]`, not negative. They are scaled to sum to 1; a vertex with none follows
            the skin's first joint.
    """

    joints: Any
    weights: Any

    def __post_init__(self) -> None:
        joints = np.array(self.joints, dtype=np.int64)
        weights = finite_array("the joints' weights", self.weights, joints.shape)
        if joints.ndim != 2 or joints.shape[1] == 0 or (weights < 0).any():
            raise ArgumentError("joints and weights must be [V, I], and no weight negative")
        self.joints = np.where(weights > 0, joints, 0)
        weights[~weights.any(axis=1), 0] = 1
        self.weights = (weights / weights.sum(axis=1, keepdims=True)).astype(np.float32)


@dataclass(eq=False, kw_only=True)
class Targets:
    """T morph targets: offsets `[T, V, 3]` that are added by weight, or None where there are none.

    Those of normals and tangents count only where the mesh has normals and tangents.
    """

    positions: Any = None
    normals: Any = None
    tangents: Any = None

    def __post_init__(self) -> None:
        for key, offsets in vars(self).items():
            if offsets is not None:
                setattr(self, key, np.asarray(offsets, dtype=np.float32))
                if not np.isfinite(getattr(self, key)).all():
                    raise ArgumentError(f"a morph target's {key} hold a NaN or an infinity")


@dataclass(eq=False)
class Binding:
    """How a rig moves a mesh: morphed, then skinned or carried by its node.

    It may stand as a `Mesh.motion`; `animation.bind` puts it there only if it moves.

    Attributes:
        node: carries the mesh unless there is a skin, and holds the weights of `targets`.
        offset: `[4, 4]`, from the mesh's frame to the node's, as for one of many instances.
        skin, influences: both or neither. The joints alone then place the mesh, as in glTF.
    """

    rig: Rig
    node: int
    _: KW_ONLY
    offset: Any = None
    skin: Skin | None = None
    influences: Influences | None = None
    targets: Targets | None = None

    def __post_init__(self) -> None:
        self.rig.check_nodes("a mesh's node", self.node)
        if (self.skin is None) != (self.influences is None):
            raise ArgumentError("a skin and its vertices' joints and weights come together")
        if self.skin is not None and self.influences is not None:
            self.rig.check_nodes("a skin's joint", self.skin.nodes)
            joints = self.influences.joints
            if ((joints < 0) | (joints >= len(self.skin.nodes))).any():
                raise ArgumentError(
                    f"a vertex's joint is outside the {len(self.skin.nodes)} joints"
                )
        # What has no skin is the same as a skin of one joint.
        self.carriers = self.skin or Skin(
            [self.node], None if self.offset is None else [self.offset]
        )

    @property
    def moves(self) -> bool:
        """Whether the mesh ever changes."""
        morphs = self.targets is not None and self.rig.morphs[self.node]
        return bool(morphs or self.rig.moves[self.carriers.nodes].any())

    def check_fits(self, vertices: int) -> None:
        """Require influences and targets for this many vertices, and a weight for each target."""
        if self.influences is not None and len(self.influences.joints) != vertices:
            raise ArgumentError(f"joints and weights must have {vertices} rows, one a vertex")
        shape = len(self.rig.weights_of(self.node)), vertices, 3
        for key, offsets in vars(self.targets or Targets()).items():
            if offsets is not None and offsets.shape != shape:
                raise ArgumentError(
                    f"the morph targets' {key} must have shape {list(shape)}, for the node's "
                    f"weights and the mesh's vertices, not {list(offsets.shape)}"
                )


class Carried(Generic[Item]):
    """A camera or a light, given in a node's frame, as a function of time in seconds.

    It takes on the node's place and turn, but no scale, shear or mirroring.
    """

    def __init__(self, rig: Rig, node: int, item: Item) -> None:
        rig.check_nodes("a camera's or light's node", node)
        self.rig, self._node, self._item = rig, node, item

    def __call__(self, seconds: float) -> Item:
        matrix, item = _rigid(self.rig.pose(seconds).matrices[self._node]), self._item
        changes: dict[str, Any] = {}
        if isinstance(item, Camera):
            changes["to_world"] = item.to_world.new_tensor(matrix @ item.to_world.numpy(force=True))
        for key, last in (("position", 1), ("direction", 0)):
            if hasattr(item, key):
                changes[key] = matrix[:3] @ np.append(getattr(item, key), last)
        return replace(item, **changes)


def attach(rig: Rig, node: int, item: Item) -> Item | Carried[Item]:
    """A camera or a light, given in a node's frame, for `Scene.build`: moving, or placed once."""
    carried = Carried(rig, node, item)
    return carried if rig.moves[node] else carried(0.0)


def _rigid(matrix: np.ndarray) -> np.ndarray:
    """`[4, 4]` with the same origin and Z axis, and right angles. One scaled flat is not turned."""
    back = unit(matrix[:3, 2])
    right = unit(np.cross(matrix[:3, 1], back))
    rigid = np.eye(4)
    if right.any():
        rigid[:3, :3] = np.stack([right, np.cross(back, right), back], axis=1)
    rigid[:3, 3] = matrix[:3, 3]
    return rigid
