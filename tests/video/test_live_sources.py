"""Cameras, and streams from servers on the loopback interface."""

import itertools
import re
import socket
import socketserver
import struct
import threading
import time
from contextlib import closing, contextmanager, suppress

import av
import cv2
import pytest

from mmdn_rt import InputError, read_video
from mmdn_rt.video.background import FrameQueue
from mmdn_rt.video.container import NETWORK_TIMEOUT
from mmdn_rt.video.decoding import Video
from mmdn_rt.video.sources import without_password
from tests.scenes import command
from tests.video.clips import PICTURE, encode, moving


class Camera:
    """Delivers 40 frames as fast as they are asked for, then is unplugged."""

    def __init__(self, number):
        self.opened, self.count = number == 0, 0
        Camera.last = self

    def isOpened(self):
        return self.opened

    def read(self):
        self.count += 1
        return (True, PICTURE) if self.count <= 40 else (False, None)

    def release(self):
        self.opened = False


def test_a_slow_reader_gets_a_cameras_newest_frame_then_a_clear_error(monkeypatch):
    monkeypatch.setattr(cv2, "VideoCapture", Camera)
    with pytest.raises(InputError, match=r"camera 3.*video file"):
        read_video(3)
    frames = read_video(0)
    indices = [next(frames).index]
    while Camera.last.opened:
        time.sleep(0.01)
    with pytest.raises(InputError, match="unplugged"):
        indices.extend(frame.index for frame in frames)
    assert (len(indices) <= 2, indices[-1]) == (True, 39)


@contextmanager
def serving(answer):
    """A server whose `answer(reader, writer)` takes each connection. Gives its host and port."""

    class Handler(socketserver.StreamRequestHandler):
        def handle(self):
            with suppress(ConnectionError):
                answer(self.rfile, self.wfile)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Handler) as server:
        server.daemon_threads = True
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"127.0.0.1:{server.server_address[1]}"
        finally:
            server.shutdown()


def request(reader):
    return b"".join(itertools.takewhile(bytes.strip, reader)).decode()


def http(headers, parts):
    def answer(reader, writer):
        request(reader)
        writer.write(f"HTTP/1.0 200 OK\r\n{headers}\r\n\r\n".encode())
        for part in parts:
            writer.write(part)

    return answer


def wait_for_the_reader():
    for thread in threading.enumerate():
        if thread.name == "mmdn_rt reader":
            thread.join(60)


def http_camera(count):
    jpeg = cv2.imencode(".jpg", PICTURE)[1].tobytes()
    part = b"--frame\r\nContent-Type: image/jpeg\r\nContent-Length: %d\r\n\r\n%b\r\n" % (len(jpeg), jpeg)
    return serving(http("Content-Type: multipart/x-mixed-replace; boundary=frame", [part] * count))


def test_the_command_line_tracks_an_http_camera(tmp_path):
    with http_camera(50) as host:
        assert command("track", f"http://{host}/video", "--out", tmp_path / "faces.csv").returncode == 0
    assert (tmp_path / "faces.csv").read_text().count("\n") > 1


def test_an_http_camera_gives_its_newest_frame_at_its_real_time():
    with http_camera(200) as host:
        started, frames = time.monotonic(), read_video(f"http://{host}/video")
        first = next(frames)
        wait_for_the_reader()
        *skipped, last = first, *frames
    assert (len(skipped) <= 1, last.index) == (True, 199)
    assert last.timestamp <= time.monotonic() - started


@pytest.mark.parametrize("sized", [True, False])
def test_a_file_over_http_loses_no_frame(tmp_path, sized):
    # With no size it could be a camera, but at a frame every 5 s none is stale when it is read.
    content = encode(tmp_path / "a.ts", moving(30), milliseconds=range(0, 150_000, 5000)).read_bytes()
    with serving(http(f"Content-Length: {len(content)}" if sized else "Server: test", [content])) as host:
        indices = []
        for frame in read_video(f"http://{host}/a.ts"):
            indices.append(frame.index)
            time.sleep(0.003)
    assert indices == list(range(30))


def test_a_live_stream_is_not_held_back_by_frame_threads(tmp_path, monkeypatch):
    monkeypatch.setattr("mmdn_rt.video.container.usable_cores", lambda: 16)
    path = encode(
        tmp_path / "a.flv",
        moving(200),
        codec_options={"tune": "zerolatency"},
        options={"flvflags": "no_duration_filesize"},
    )
    content, finish = path.read_bytes(), threading.Event()

    def parts():
        yield content
        finish.wait(60)

    with serving(http("Server: test", parts())) as host, Video(f"http://{host}/live") as video:
        started = time.monotonic()
        assert next(itertools.islice(video.frames(), 199, None)).index == 199
        # A frame that was held back would come only when the silence timed out.
        assert (video.is_live, time.monotonic() - started < NETWORK_TIMEOUT) == (True, True)
        finish.set()


def rtp_packets():
    """Ten seconds of H.264, as FFmpeg packs them."""
    packets = []

    class Wire:
        def write(self, packet):
            packets.append(bytes(packet))
            return len(packet)

    with av.open(
        Wire(), "w", format="rtp", buffer_size=1400, container_options={"packetsize": "1400", "rtpflags": "skip_rtcp"}
    ) as output:
        stream = output.add_stream("libx264", rate=25, width=160, height=120, options={"tune": "zerolatency"})
        for index, image in enumerate(moving(60)):
            frame = av.VideoFrame.from_ndarray(image, "bgr24")
            frame.pts = index
            output.mux(stream.encode(frame))
    return packets


@pytest.mark.parametrize("works", ["TCP", "UDP"])
def test_rtsp_finds_the_transport_that_works(works):
    """Behind a firewall UDP is agreed and never arrives. An old camera refuses TCP."""
    description = "v=0\r\nm=video 0 RTP/AVP 96\r\na=rtpmap:96 H264/90000\r\na=control:video\r\n"

    def answer(reader, writer):
        transport = ""
        while text := request(reader):
            status, headers, body = "200 OK", "Session: 1\r\n", description * text.startswith("DESCRIBE")
            if text.startswith("SETUP"):
                transport = re.search(r"Transport: (.*)\r", text)[1]
                status = "461 Unsupported Transport" if "TCP" in transport and works == "UDP" else status
                headers += f"Transport: {transport}\r\n"
            number = re.search(r"CSeq: (\d+)", text)[1]
            writer.write(
                f"RTSP/1.0 {status}\r\nCSeq: {number}\r\n{headers}Content-Length: {len(body)}\r\n\r\n{body}".encode()
            )
            with socket.socket(type=socket.SOCK_DGRAM) as udp:
                for packet in rtp_packets() if text.startswith("PLAY") else []:
                    if "TCP" in transport:
                        writer.write(struct.pack(">cBH", b"$", 0, len(packet)) + packet)
                    elif works == "UDP":
                        udp.sendto(packet, ("127.0.0.1", int(re.search(r"client_port=(\d+)", transport)[1])))
                        time.sleep(0.001)

    with serving(answer) as host, Video(f"rtsp://{host}/camera") as video, closing(video.frames()) as frames:
        assert cv2.absdiff(next(frames).image(), moving(1)[0]).mean() < 6


def test_an_error_keeps_the_password_to_itself():
    def refuse(reader, writer):
        request(reader)
        writer.write(b"HTTP/1.0 404 Not Found\r\n\r\n")

    with serving(refuse) as host, pytest.raises(InputError, match="404") as raised:
        read_video(f"http://admin:hunter2@{host}/video?user=admin&pwd=hunter2")
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize("password", ["hunter2", "hun/ter2", "12/34", "h@nter/2", "hun#ter?2", "hun:ter2", "/", ""])
def test_no_password_shows_whatever_it_holds(password):
    assert without_password(f"rtsp://admin:{password}@camera:554/live") == "rtsp://camera:554/live"


@pytest.mark.parametrize("address", ["https://example.org/@anna/talk.mp4", "rtsp://camera:554/live", "me@2x.mp4"])
def test_an_address_with_no_password_shows_whole(address):
    assert without_password(address) == address


def test_the_queue_keeps_the_newest_and_counts_the_rest():
    queue = FrameQueue()
    assert all(queue.put(item) for item in range(5))
    queue.close()
    assert (queue.put(5), list(queue), queue.dropped) == (False, [4], 4)
