"""MediaPipe's landmarks alone, as its documentation shows them. Prints frames and faces.

Takes a video or a folder of pictures. With a second name, it draws and encodes a video there.
"""

import sys
from fractions import Fraction
from pathlib import Path

import cv2
from mediapipe import solutions

source, *target = map(Path, sys.argv[1:])


def pictures():
    if source.is_dir():
        yield from (cv2.imread(str(path)) for path in sorted(source.iterdir()))
        return
    capture = cv2.VideoCapture(str(source))
    while (bgr := capture.read()[1]) is not None:
        yield bgr


def encoder():
    """With the settings of streamrect's `annotate`."""
    import av

    with av.open(target[0], "w") as video:
        options = {"preset": "superfast", "crf": "23", "bf": "0"}
        stream = video.add_stream("libx264", rate=Fraction(30), options=options)
        stream.codec_context.thread_type = "FRAME"
        bgr = yield
        stream.codec_context.height, stream.codec_context.width = bgr.shape[:2]
        while bgr is not None:
            planes = cv2.cvtColor(bgr, cv2.COLOR_BGR2YUV_I420)
            video.mux(stream.encode(av.VideoFrame.from_numpy_buffer(planes, "yuv420p")))
            bgr = yield
        video.mux(stream.encode())


if target:
    next(output := encoder())
frames = faces = 0
with solutions.face_mesh.FaceMesh(static_image_mode=source.is_dir(), max_num_faces=8) as mesh:
    for bgr in pictures():
        found = mesh.process(cv2.cvtColor(bgr, cv2.COLOR_BGR2RGB)).multi_face_landmarks or ()
        frames += 1
        faces += len(found)
        if target:
            for face in found:
                contours = solutions.face_mesh.FACEMESH_CONTOURS
                solutions.drawing_utils.draw_landmarks(bgr, face, contours, None)
            output.send(bgr)
if target:
    next(output, None)
print(frames, faces)
