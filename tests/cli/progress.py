"""Long work shows on a terminal's stderr, and leaves nothing there."""

import contextlib
import os
import pty
import select
import signal
import subprocess
import unittest
from pathlib import Path

from harness import COMMAND, ENVIRONMENT, Case, get, put, put_npy

MOCK = os.environ["MOCK_PLUGIN"]
ERASE = b"\r\x1b[K"


class Progress(Case):
    def start(self, words, **options):
        """Returns the process, and the terminal that is its stderr."""
        terminal, inside = pty.openpty()
        self.addCleanup(os.close, terminal)
        process = subprocess.Popen(
            [COMMAND, *words.split()],
            env=ENVIRONMENT | {"MOCK_WAITS": "1"},
            **{"stdin": subprocess.PIPE, "stdout": subprocess.DEVNULL, "stderr": inside} | options,
        )
        self.addCleanup(process.communicate)
        self.addCleanup(process.kill)
        os.close(inside)
        return process, terminal

    def read(self, terminal, until=None):
        shown = b""
        with contextlib.suppress(OSError):  # which is how a terminal ends
            while until is None or until not in shown:
                self.assertTrue(select.select([terminal], [], [], 120)[0], shown)
                shown += os.read(terminal, 4096)
        return shown

    def test_one_long_call_shows_only_on_a_terminal_and_is_erased(self):
        put("x", {"x": ("F32", [2])})
        words = f"forward x --eps 0 --backend {MOCK} -o y.safetensors"
        piped, _ = self.start(words, stderr=subprocess.PIPE)
        process, terminal = self.start(words)
        shown = self.read(terminal, until=b"computing y, ")
        self.assertNotIn(b", 0 s", shown)
        self.assertEqual((piped.communicate()[1], piped.returncode), (b"", 0))
        process.communicate()
        shown += self.read(terminal)
        self.assertTrue(shown.endswith(ERASE) and b"\n" not in shown, shown)
        self.assertEqual((process.returncode, get("y.safetensors")), (0, {"y": ("F32", [1])}))

    def test_an_interrupt_erases_it(self):
        put("x", {"x": ("F32", [2])})
        process, terminal = self.start(
            f"forward x --backend {MOCK} -o y.npy",
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        self.read(terminal, until=b"computing y")
        process.send_signal(signal.SIGINT)
        self.assertTrue(self.read(terminal).endswith(ERASE))
        self.assertEqual(process.wait(), -signal.SIGINT)

    def test_each_command_shows_its_share_and_erases_it_before_an_error(self):
        """The input is endless, until the test cuts it short."""
        put_npy("x", (1 << 26, 1024))
        Path("y.npy").write_text("old")
        narrow = "--backend reference --output-dtype f16 -o y.npy"
        running = {
            stage: self.start(words)
            for stage, words in {
                b"computing y: 0%": f"forward x {narrow}",
                b"computing dx: 0%": f"backward x --grad x {narrow}",
                b"comparing array: 0%": "diff x x",
                b"checking your tensors: 0%": "check cpu reference x",
            }.items()
        }
        for stage, (_, terminal) in running.items():
            self.assertIn(stage, self.read(terminal, until=stage))
        os.truncate("x", 1000)
        for process, terminal in running.values():
            message = self.read(terminal).split(ERASE)[-1]
            self.assertRegex(message, rb"\Armsnorm: .*x: it was (cut short|changed) while .*\r\n\Z")
            self.assertEqual(process.wait(), 2)
        self.assertEqual((sorted(os.listdir()), Path("y.npy").read_text()), (["x", "y.npy"], "old"))


if __name__ == "__main__":
    unittest.main()
