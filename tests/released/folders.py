"""Small datasets whose bytes depend on no library, because the recorded runs hold their digests."""

import hashlib
import struct
import zlib

import numpy as np

COLOURS = {"bus": (150, 130, 30), "car": (150, 70, 50), "cat": (70, 110, 110), "dog": (50, 80, 140)}


def write_all(root):
    """The data of every recorded run, and new files to predict for."""
    photos(root / "photos")
    (root / "groups.csv").write_bytes(b"class,group\nbus,vehicle\ncar,vehicle\ncat,animal\ndog,animal\n")
    photos(root / "parts" / "train", 10)
    photos(root / "parts" / "dev", 3)
    listed_photos(root / "listed")
    masks(root / "streets", [""], 20)
    masks(root / "coco", ["train2017", "val2017"], 10)
    scans(root / "scans")
    photos(root / "new", 2)
    write_scan(root / "new.bin", seed="new")


def photos(root, count=15):
    """One folder per class."""
    for name, colour in COLOURS.items():
        for number in range(count):
            write_photo(root / name / f"{number:02}.png", colour, seed=f"{root.name} {name} {number}")


def listed_photos(root):
    """A table whose rows are not in the order of the files' names, with three photos of each visit."""
    rows = ["file,label,visit"]
    for number in reversed(range(48)):
        name = list(COLOURS)[number % 4]
        write_photo(root / "images" / f"{number}.png", COLOURS[name], seed=f"listed {number}")
        rows.append(f"{number}.png,{name},v{number // 3}")
    (root / "labels.csv").write_bytes("\n".join([*rows, ""]).encode())


def masks(root, parts, count):
    """images/, masks/ and classes.txt, with ``count`` pairs in each of the subfolders ``parts``."""
    for part in parts:
        for number in range(count):
            name = f"{part}{number:02}.png"
            mask = (noise(name, 2, 2) % 3).repeat(10, 0).repeat(10, 1)
            pixels = np.array([*COLOURS.values()], np.uint8)[mask] + noise(name, 20, 20, 3) // 4
            mask[:2] = 255
            write_png(root / "images" / part / name, pixels)
            write_png(root / "masks" / part / name, mask)
    (root / "classes.txt").write_bytes(b"sand\nbrick\nwater\n")


def scans(root):
    """KITTI's layout, with intensities up to 63."""
    for sequence in ("00", "01", "02"):
        for number in range(4):
            folder = root / "sequences" / sequence
            points = write_scan(folder / "velodyne" / f"{number:06}.bin", seed=f"{sequence} {number}")
            (folder / "labels").mkdir(exist_ok=True)
            (points[:, 2] + 2).astype("<u4").tofile(folder / "labels" / f"{number:06}.label")
    (root / "classes.txt").write_bytes(b"0 ignore\n1 ground\n2 plant\n3 building\n")


def write_scan(file, seed):
    points = noise(seed, 101, 4) // [4, 4, 64, 4] - [32, 32, 2, 0]
    file.parent.mkdir(parents=True, exist_ok=True)
    points.astype("<f4").tofile(file)
    return points


def write_photo(file, colour, seed):
    tint = noise(f"tint {seed}", 3) // 5
    write_png(file, np.array(colour, np.uint8) + tint + noise(seed, 16, 20, 3) // 5)


def write_png(file, pixels):
    """Grey or RGB, in one block that is stored, since compressors differ."""

    def chunk(body):
        return struct.pack(">I", len(body) - 4) + body + struct.pack(">I", zlib.crc32(body))

    rows = b"".join(b"\0" + row.tobytes() for row in pixels)
    header = struct.pack(">IIBB3x", pixels.shape[1], pixels.shape[0], 8, 2 if pixels.ndim == 3 else 0)
    block = b"\x78\x01\x01" + struct.pack("<HH", len(rows), len(rows) ^ 0xFFFF) + rows
    chunks = [b"IHDR" + header, b"IDAT" + block + struct.pack(">I", zlib.adler32(rows)), b"IEND"]
    file.parent.mkdir(parents=True, exist_ok=True)
    file.write_bytes(b"\x89PNG\r\n\x1a\n" + b"".join(map(chunk, chunks)))


def noise(seed, *shape):
    data = hashlib.shake_128(seed.encode()).digest(int(np.prod(shape)))
    return np.frombuffer(data, np.uint8).reshape(shape)
