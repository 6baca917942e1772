"""Files that hold a whole network in the format of another runtime: ONNX, TFLite and RLtools."""
