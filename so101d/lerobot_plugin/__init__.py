"""Importing this gives LeRobot the robot type `so101d`. LeRobot looks for the robot's class here."""

from so101d.lerobot_plugin.robot import So101d

__all__ = ["So101d"]
