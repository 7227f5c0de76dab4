"""Report blinks, long closures and yawns: python samples/drowsiness.py [CAMERA NUMBER or VIDEO]

An illustration, not a safety device: a long look downward reads as shut eyes too.
"""

import statistics
import sys
from collections import deque

from mmdn_rt import Tracker, read_video

# Eyes differ, so "shut" and "open again" are shares of this person's usual openness.
SHUT, OPEN_AGAIN = 0.7, 0.85
LONG_CLOSURE_SECONDS = 0.8
YAWN, YAWN_OVER = 0.6, 0.3

source = sys.argv[1] if len(sys.argv) > 1 else "0"
recent: deque[float] = deque(maxlen=900)
person, shut_since, warned, yawning = None, None, False, False

with Tracker(max_faces=1) as tracker:
    for frame in read_video(int(source) if source.isdecimal() else source):
        for face in tracker.update(frame.image, frame.timestamp):
            if face.id != person:
                person, shut_since = face.id, None
                recent.clear()
            now, eyes = frame.timestamp, (face.left_eye_openness + face.right_eye_openness) / 2
            if shut_since is None:
                recent.append(eyes)
            usual = statistics.median(recent)
            if shut_since is None and eyes < SHUT * usual:
                shut_since, warned = now, False
            elif shut_since is not None and eyes > OPEN_AGAIN * usual:
                print(
                    f"{shut_since:7.2f} s  {'eyes open again after' if warned else 'blink of'} {now - shut_since:.2f} s"
                )
                shut_since = None
            elif shut_since is not None and now - shut_since > LONG_CLOSURE_SECONDS and not warned:
                print(f"{now:7.2f} s  DROWSY: the eyes are still shut")
                warned = True
            if face.mouth_openness > YAWN and not yawning:
                print(f"{now:7.2f} s  yawn")
            yawning = face.mouth_openness > (YAWN_OVER if yawning else YAWN)
