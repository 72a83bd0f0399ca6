"""LiDAR scans: folders of PCD or PLY files, nuScenes-lidarseg, and datasets in KITTI's files."""

from datamodules.lidar import folder, sequences  # noqa: F401 (the layouts)
from datamodules.lidar.module import LidarData

__all__ = ["LidarData"]
