"""Count the faces in several streams on one model: python samples/many_cameras.py SOURCE [SOURCE ...]"""

import sys

from mmdn_rt import InputError, MultiTracker, read_video

streams, counts = {}, {}
for source in sys.argv[1:]:
    try:
        streams[source] = read_video(int(source) if source.isdecimal() else source)
    except InputError as error:
        print(error)

with MultiTracker() as tracker:
    while streams:
        frames = {}
        for name, stream in list(streams.items()):
            try:
                frames[name] = next(stream)
            except (StopIteration, InputError) as ending:  # the other streams go on
                print(f"{name}: ended. {ending}")
                del streams[name]
                tracker.remove(name)
        images = {name: frame.image for name, frame in frames.items()}
        result = tracker.update(images, {name: frame.timestamp for name, frame in frames.items()})
        for name, faces in result.items():
            if counts.get(name) != len(faces):
                counts[name] = len(faces)
                print(f"{name}: {len(faces)} in view at {frames[name].timestamp:.2f} s")
        for name, error in result.errors.items():
            print(f"{name}: {error}")
