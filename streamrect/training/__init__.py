"""The renderer and the trainers. They need the `train` extra; no run imports them."""
