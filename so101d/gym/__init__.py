"""Importing this registers two Gymnasium environments. Their IDs are public, and their classes are not."""

from so101d.core.errors import needing_extra

with needing_extra("gym", "The Gymnasium environment"):
    import gymnasium

gymnasium.register("so101d/Arm-v0", "so101d.gym.arm_env:ArmEnv", nondeterministic=True)
gymnasium.register("so101d/BrickInBox-v0", "so101d.gym.scene_env:SceneEnv", max_episode_steps=450)
