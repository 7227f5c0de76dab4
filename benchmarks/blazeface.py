"""BlazeFace's detections, a line a picture, in MediaPipe's environment: blazeface.py MODEL PICTURE..."""

import json
import sys

import cv2
import mediapipe

vision = mediapipe.tasks.vision
options = vision.FaceDetectorOptions(mediapipe.tasks.BaseOptions(sys.argv[1]), min_detection_confidence=0.1)
with vision.FaceDetector.create_from_options(options) as detector:
    for path in sys.argv[2:]:
        image = mediapipe.Image(mediapipe.ImageFormat.SRGB, cv2.cvtColor(cv2.imread(path), cv2.COLOR_BGR2RGB))
        faces = [(face.categories[0].score, face.bounding_box) for face in detector.detect(image).detections]
        rows = [(score, box.origin_x + box.width / 2, box.origin_y + box.height / 2, box.width) for score, box in faces]
        print(json.dumps(rows))
