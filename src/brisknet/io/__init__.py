"""Files: model files, and the data that people bring."""
