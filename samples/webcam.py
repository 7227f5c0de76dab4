"""A live window with points, ids, pose and frame rate: python samples/webcam.py [CAMERA NUMBER, FILE or URL]

Press Q or Escape to quit. The window is Tk's, because OpenCV's Linux server build has none.
"""

import sys
import time

import cv2

from mmdn_rt import LiveTracker, MmdnError, draw_faces, read_video

try:
    import tkinter
except ImportError:
    sys.exit("This sample needs Tk. Install it, for example with `apt install python3-tk` or `brew install python-tk`.")


def show(source: str | int) -> None:
    frames = read_video(source)
    window = tkinter.Tk(className="mmdn_rt")
    picture, closed = tkinter.PhotoImage(), tkinter.BooleanVar()
    tkinter.Label(window, image=picture, borderwidth=0).pack()
    window.protocol("WM_DELETE_WINDOW", lambda: closed.set(True))
    for key in ("q", "<Escape>"):
        window.bind(key, lambda _: closed.set(True))

    with LiveTracker() as tracker:
        started = shown = time.monotonic()
        frame_time = 1 / 30
        for frame in frames:
            late = time.monotonic() - started - frame.timestamp
            time.sleep(min(max(-late, 0), 1))  # a file plays at its own speed
            tracker.submit(frame.image, frame.timestamp)
            result = tracker.wait(timeout=0.02)
            if result is not None:
                canvas = draw_faces(result.image, result.faces)
                if (scale := 1280 / max(canvas.shape)) < 1:
                    canvas = cv2.resize(canvas, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA)
                frame_time += 0.1 * (time.monotonic() - shown - frame_time)
                shown = time.monotonic()
                cv2.putText(canvas, f"{1 / frame_time:.0f} fps", (8, 22), cv2.FONT_HERSHEY_SIMPLEX, 0.6, (0, 255, 255))
                picture.configure(
                    data=cv2.imencode(".ppm", canvas)[1].tobytes(), width=canvas.shape[1], height=canvas.shape[0]
                )
            window.update()
            if closed.get():
                break
    window.destroy()


argument = sys.argv[1] if len(sys.argv) > 1 else "0"
try:
    show(int(argument) if argument.isdecimal() else argument)
except MmdnError as error:
    sys.exit(f"Error: {error}")
except tkinter.TclError as error:
    sys.exit(
        f"Cannot open a window: {error}. "
        f"Run this on a desktop, or write a video instead: mmdn-rt track {argument} --render out.mp4"
    )
