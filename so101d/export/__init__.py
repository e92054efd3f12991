"""`so101d export`: a LeRobot checkpoint as one ONNX file, which runs without torch."""
