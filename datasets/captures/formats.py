"""Finding which kind of capture a path is, and listing its pictures."""

import shlex
from pathlib import Path

from stillray.datasets.captures.colmap import read_colmap
from stillray.datasets.captures.listing import Listed
from stillray.datasets.captures.transforms import read_transforms
from stillray.errors import FileError
from stillray.render.io.files import blaming, existing_file, find_file

_SPLITS = ("transforms_train.json", "transforms_val.json", "transforms_test.json")
_MODEL_FOLDERS = ("", "sparse/", "sparse/0/")
_MODEL_FILES = ("cameras.txt", "images.txt", "cameras.bin", "images.bin")


def list_pictures(path: Path) -> list[Listed]:
    """The pictures of a capture's folder or file."""
    with blaming(path):
        is_folder = path.is_dir()
    if is_folder:
        return _from_transforms(files) if (files := _transforms_in(path)) else _from_model(path)
    file = existing_file("path", path)
    if file.suffix.lower() == ".json":
        return _from_transforms([file])
    if file.name.lower() in _MODEL_FILES:
        return _from_model(file.parent)
    raise FileError(f"{file}: a capture is a folder, a .json file or COLMAP's cameras.txt")


def _transforms_in(folder: Path) -> list[Path]:
    """The splits go before a transforms.json, which would not say what is held out."""
    with blaming(folder):
        splits = [find_file(folder, name) for name in _SPLITS]
        whole = None if splits[0] else find_file(folder, "transforms.json")
    return [whole] if whole else list(filter(None, splits))


def _from_transforms(files: list[Path]) -> list[Listed]:
    """A picture that several splits list belongs to the first."""
    listed: list[Listed] = []
    for file in files:
        earlier = {one.picture for one in listed}
        with blaming(file):
            listed += [one for one in read_transforms(file) if one.picture not in earlier]
    return listed


def _from_model(folder: Path) -> list[Listed]:
    with blaming(folder):
        text, binary = (
            next(filter(None, (find_file(folder, sub + name) for sub in _MODEL_FOLDERS)), None)
            for name in ("cameras.txt", "cameras.bin")
        )
    if text:
        return read_colmap(text)
    if binary:
        model = shlex.quote(str(binary.parent))
        raise FileError(
            f"{binary}: a binary model is not read. Convert it with `colmap model_converter "
            f"--input_path {model} --output_path {model} --output_type TXT`"
        )
    raise FileError(
        f"{folder}: it holds no transforms.json or transforms_train.json, and no cameras.txt, "
        "there or in sparse/ or sparse/0/"
    )
