"""Steady mouth crops for dubbing, a clip for each person: python samples/mouth_crops.py VIDEO OUT_FOLDER"""

import sys
from contextlib import ExitStack
from pathlib import Path

from mmdn_rt import VideoWriter, read_video, track_video

video, out = sys.argv[1], Path(sys.argv[2])

# The whole file first: smoothed both ways, the crops have no lag.
tracks = track_video(video)
with ExitStack() as stack:
    writers = {track.id: stack.enter_context(VideoWriter(out / f"mouth_{track.id}.mp4")) for track in tracks}
    for frame in read_video(video):
        for track in tracks:
            if face := track.face_at(frame.index):
                # face.crop_matrix(96, part="mouth") maps an edited crop back onto the frame.
                writers[track.id].write(face.crop(frame.image, 96, part="mouth"), frame.timestamp)
for track in tracks:
    print(f"mouth_{track.id}.mp4: frames {track.frames[0]} to {track.frames[-1]}, with {len(track.gaps)} gaps")
