"""`so101d rollout`: a policy's success at a task, in the physics simulation."""
