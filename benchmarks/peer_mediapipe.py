"""MediaPipe's landmarks alone, as its documentation shows them. Prints frames and faces."""

import sys

import cv2
import mediapipe

capture = cv2.VideoCapture(sys.argv[1])
frames = faces = 0
with mediapipe.solutions.face_mesh.FaceMesh(max_num_faces=8) as mesh:
    while (frame := capture.read()[1]) is not None:
        found = mesh.process(cv2.cvtColor(frame, cv2.COLOR_BGR2RGB)).multi_face_landmarks
        frames += 1
        faces += len(found or ())
print(frames, faces)
