"""The mathematics of faces, on arrays: head model, pose, light, filters and texture."""
