"""Reading and writing video and pictures, through PyAV."""
