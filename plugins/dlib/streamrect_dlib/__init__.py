"""dlib's recognizer, detector and landmarks, as streamrect plugins."""
