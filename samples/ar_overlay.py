"""Pin a pair of glasses to the head: python samples/ar_overlay.py VIDEO OUT.mp4"""

import sys

import cv2
import numpy as np

from mmdn_rt import Tracker, VideoWriter, read_video

# Millimetres from between the eyes: x to the right, y down, z into the head.
ANGLES = np.linspace(0, 2 * np.pi, 32)
RIM = np.column_stack([24 * np.cos(ANGLES), 18 * np.sin(ANGLES), np.full(32, -22)])
LENSES = [np.add(RIM, (side * 33, 0, 0)) for side in (-1, 1)]
ARMS = [np.array([(side * 57, -4, -22), (side * 70, -4, -15), (side * 74, 0, 40)]) for side in (-1, 1)]
BRIDGE = np.array([(-9, -3, -22), (0, -7, -25), (9, -3, -22)])

with Tracker() as tracker, VideoWriter(sys.argv[2]) as writer:
    for frame in read_video(sys.argv[1]):
        for face in tracker.update(frame.image, frame.timestamp):
            # A 3D engine would take these two as its model and projection matrices.
            head_to_camera, camera = face.pose.transform(), face.pose.camera
            for line in (*LENSES, *ARMS, BRIDGE):
                seen = (line @ head_to_camera[:3, :3].T + head_to_camera[:3, 3]) @ camera.T
                sixteenths = (16 * seen[:, :2] / seen[:, 2:]).astype(np.int32)
                cv2.polylines(frame.image, [sixteenths], False, (255, 0, 255), 2, cv2.LINE_AA, shift=4)
        writer.write(frame.image, frame.timestamp)
