"""Private. Policies from elsewhere: ONNX files, LeRobot checkpoints, and servers of the openpi protocol."""
